// What one source listens for, and which sources have warnings off.
import { once } from "../common/buttons.js";
import { html, keyed, live, nothing, render, repeat } from "../common/html.js";
import { icon } from "../common/icons.js";
import { WARNING } from "../common/labels.js";
import { keepFresh, setParameters } from "../common/router.js";
import { namesOf, resetAll } from "./actions.js";
import { allOthers, loaded, onChoicesChanged, refresh, sounds } from "./choices.js";
import { soundRow } from "./sound_row.js";

// By rank.
const GROUP_TITLES = ["Warnings", "Visitors and cries", "Everyday sounds"];
// The list of sources marks the rest.
const MAX_OTHERS_NAMED = 3;
// About how long a finger takes to land.
const SETTLING_MS = 500;

export const soundSettings = document.createElement("section");
soundSettings.className = "card stack";
// The source whose settings are on their way, if any.
let picked = null;
let settling;

function lacksWarnings({ warnings_off, has_warnings }) {
  return warnings_off.length > 0 || !has_warnings;
}

async function onSourcePicked(event) {
  const source = event.target.value;
  picked = source;
  setParameters("settings", { source });
  draw();
  await refresh();
  if (picked === source) picked = null;
  draw();
}

function sourcePicker() {
  const shown = picked ?? loaded.settings.source;
  if (loaded.sources.length === 1) return nothing;
  const option = (source) => html`
    <option value=${source.name} .selected=${live(source.name === shown)}>
      ${source.name}${lacksWarnings(source) ? " (warnings off)" : ""}
    </option>
  `;
  return html`
    <label>
      Source
      <select @change=${onSourcePicked}>
        ${repeat(loaded.sources, ({ name }) => name, option)}
      </select>
    </label>
  `;
}

function ownWarningsLine(warnings) {
  const { source } = loaded.settings;
  const off = warnings.filter(({ is_on }) => !is_on);
  if (off.length === warnings.length) return `${source} listens for no warning at all.`;
  return off.length ? `${source} is not listening for: ${namesOf(off)}.` : null;
}

function otherWarningsLine() {
  const { source } = loaded.settings;
  const others = loaded.sources.filter((each) => each.name !== source && lacksWarnings(each));
  const named = others.slice(0, MAX_OTHERS_NAMED);
  if (others.length > named.length) named.push({ name: `${others.length - named.length} more` });
  return others.length ? `Some warnings are off in ${namesOf(named)}.` : null;
}

// It is there even when all is well, so that the list below it seldom moves.
function warningState(warnings) {
  const lines = [ownWarningsLine(warnings), otherWarningsLine()].filter(Boolean);
  const words = lines.length ? lines.join(" ") : "Every warning is turned on.";
  return html`
    <p id="warning-state" class=${lines.length ? "trouble" : "good"} role="status">
      ${icon(lines.length ? "triangle-alert" : "circle-check")}${words}
    </p>
  `;
}

function lists(others, all) {
  const row = (sound) => soundRow(sound, others.sensitivity, draw);
  const groups = GROUP_TITLES.map((title, rank) => {
    const members = all.filter((sound) => sound.rank === rank);
    if (!members.length) return nothing;
    return html`
      <div>
        <h3 class="group">${title}</h3>
        <ul class="sounds">${repeat(members, ({ label }) => label, row)}</ul>
      </div>
    `;
  });
  const isLeaving = picked !== null && picked !== loaded.settings.source;
  return html`
    <div id="sound-lists" class="stack" ?inert=${isLeaving}>
      <ul class="sounds">${row(others)}</ul>
      ${groups}
    </div>
  `;
}

function troubles() {
  const lines = [];
  if (loaded.failure) lines.push(`The settings could not be read just now. ${loaded.failure}`);
  if (loaded.settings?.are_choices_unreadable) {
    lines.push("The saved changes could not be read. Check the sounds below, and choose again.");
  }
  return lines.map((line) => html`<p class="trouble">${line}</p>`);
}

function content() {
  if (!loaded.settings) {
    const waiting = html`<p class="quiet">Waiting for aedstream.</p>`;
    return html`<h2>Sounds</h2>${loaded.failure ? troubles() : waiting}`;
  }
  const { source } = loaded.settings;
  const all = sounds();
  return html`
    <h2>What ${loaded.sources.length === 1 ? source : "each source"} listens for</h2>
    <p class="rule quiet">
      Changes are saved at once. Each holds, through restarts, until you reset it or change that
      same value in the settings file, or in the command that starts aedstream.
    </p>
    ${troubles()}
    ${sourcePicker()}
    ${warningState(all.filter(({ rank }) => rank === WARNING))}
    ${keyed(source, lists(allOthers(), all))}
    <p><button @click=${once(resetAll)}>${icon("undo-2")}Reset all</button></p>
  `;
}

function layout() {
  const rows = soundSettings.querySelectorAll(".line");
  return [rows.length, rows[0]?.getBoundingClientRect().top];
}

// As renderSteadily does for buttons, it ignores a finger for a moment if the rows have moved.
function draw() {
  const [nBefore, topBefore] = layout();
  render(content(), soundSettings);
  const [nAfter, topAfter] = layout();
  if (nBefore && (nBefore !== nAfter || topBefore !== topAfter)) {
    soundSettings.classList.add("settling");
    clearTimeout(settling);
    settling = setTimeout(() => soundSettings.classList.remove("settling"), SETTLING_MS);
  }
}

onChoicesChanged(draw);
keepFresh("settings", ["settings"], refresh);
draw();
