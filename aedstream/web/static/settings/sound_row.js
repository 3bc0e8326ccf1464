// One sound: whether it is on, and behind a tap, its sensitivity.
import { once } from "../common/buttons.js";
import { html, live, nothing } from "../common/html.js";
import { icon, soundIcon } from "../common/icons.js";
import { rankClass } from "../common/labels.js";
import { reset, turn } from "./actions.js";
import { ALL_OTHERS, change } from "./choices.js";

// Each word is for the sensitivities up to its number.
const LEVELS = [
  [0.2, "Very low"],
  [0.44, "Low"],
  [0.56, "Normal"],
  [0.79, "High"],
  [1, "Very high"],
];
const NOTES = new Map([
  ["alarm", "This moves only what was learnt. The fixed rules for alarms do not change."],
  ["sound", "Any distinct sound that has no name here."],
  [ALL_OTHERS, "For every sound that has no sensitivity of its own."],
]);
const opened = new Set([ALL_OTHERS]);
// The slider under a finger, which nothing else may move.
let held = null;

function level(sensitivity) {
  return LEVELS.find(([most]) => sensitivity <= most)[1];
}

function inWords(sensitivity) {
  return `${level(sensitivity)} (${Math.round(100 * sensitivity) / 10} of 10)`;
}

// The finger may be lifted anywhere.
function hold(label, input, redraw) {
  held = { label, input };
  const listening = new AbortController();
  function release() {
    listening.abort();
    held = null;
    redraw();
  }
  addEventListener("pointerup", release, { signal: listening.signal });
  addEventListener("pointercancel", release, { signal: listening.signal });
}

function slider(sound, sensitivity, redraw) {
  const move = (event) => change({ sensitivity: { [sound.label]: event.target.valueAsNumber } });
  const position = held?.label === sound.label ? held.input.value : String(sensitivity);
  return html`
    <div>
      <p>Sensitivity: <strong>${inWords(sensitivity)}</strong></p>
      <input type="range" min="0" max="1" step="0.05" .value=${live(position)}
        aria-label="Sensitivity of ${sound.name}" aria-valuetext=${inWords(sensitivity)}
        @input=${move} @pointerdown=${(event) => hold(sound.label, event.target, redraw)}>
      <p class="ends quiet"><span>Fewer false alarms</span><span>Misses less</span></p>
    </div>
  `;
}

function originInWords(sound) {
  const { label, has_sensitivity, is_configured_on, configured_sensitivity } = sound;
  if (!sound.isChanged) {
    const isFollowing = has_sensitivity && configured_sensitivity === null;
    return isFollowing ? "It follows all other sounds." : "Not changed here.";
  }
  const words = label === ALL_OTHERS ? [] : [is_configured_on ? "on" : "off"];
  if (configured_sensitivity !== null) words.push(inWords(configured_sensitivity).toLowerCase());
  else if (has_sensitivity) words.push("as all other sounds");
  return `Was: ${words.join(", ")}.`;
}

function panel(sound, sensitivity, redraw) {
  const rule = html`<p>A fixed rule finds this sound, so it has no sensitivity.</p>`;
  const note = NOTES.get(sound.label);
  const onReset = once((event) => {
    // The button is about to go, and the keyboard must keep its place.
    event.currentTarget.closest("li").querySelector(".opener").focus();
    return reset(sound);
  });
  return html`
    <div class="panel stack">
      ${sound.has_sensitivity ? slider(sound, sensitivity, redraw) : rule}
      ${note ? html`<p class="quiet">${note}</p>` : nothing}
      <div class="row">
        <span class="grow quiet">${originInWords(sound)}</span>
        <button class=${sound.isChanged ? "" : "spare"} aria-label="Reset ${sound.name}"
          @click=${onReset}>${icon("undo-2")}Reset</button>
      </div>
    </div>
  `;
}

function title(sound) {
  const hasOwn = sound.label !== ALL_OTHERS && sound.sensitivity !== null;
  let mark = nothing;
  if (sound.isChanged) mark = html`<small class="changed">Changed here</small>`;
  else if (hasOwn) mark = html`<small class="quiet">Own sensitivity</small>`;
  const words = html`<span class="title">${sound.name}${mark}</span>`;
  if (sound.label === ALL_OTHERS) return html`<h3 class="grow">${words}</h3>`;
  return html`
    <label class="check grow ${rankClass(sound)}">
      <input type="checkbox" .checked=${live(sound.is_on)} aria-label=${sound.name}
        @change=${(event) => onTick(sound, event.target)}>
      ${soundIcon(sound)}${words}
    </label>
  `;
}

// The box goes back at once, and is drawn anew only if the change goes ahead.
function onTick(sound, box) {
  const isOn = box.checked;
  box.checked = !isOn;
  return turn(sound, isOn);
}

// usual is the sensitivity of all other sounds.
export function soundRow(sound, usual, redraw) {
  const sensitivity = sound.sensitivity ?? usual;
  const isOpen = opened.has(sound.label);
  let summary = sound.has_sensitivity ? level(sensitivity) : "Fixed";
  if (sound.is_on === false) summary = "Off";
  const toggle = () => {
    if (!opened.delete(sound.label)) opened.add(sound.label);
    redraw();
  };
  return html`
    <li class=${sound.is_on === false ? "off" : ""}>
      <div class="line">
        ${title(sound)}
        <button class="opener" aria-expanded=${isOpen} aria-label="${sound.name}: ${summary}"
          @click=${toggle}>${summary}${icon("chevron-down")}</button>
      </div>
      ${isOpen ? panel(sound, sensitivity, redraw) : nothing}
    </li>
  `;
}
