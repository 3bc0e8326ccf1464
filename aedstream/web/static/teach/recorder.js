// Records an example. The daemon keeps each source's last seconds, and saves them when asked.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { connection } from "../common/connection.js";
import { html, live, nothing } from "../common/html.js";
import { icon } from "../common/icons.js";
import { changeDraft, draft, redraw } from "./state.js";

const TAKE_S = 8;
const JUST_HAPPENED_S = 10;
// The press itself may be heard, so this much after it is left out.
const PRESS_S = 0.4;
// The shortest take that the daemon accepts.
const SHORTEST_S = 0.5;
// A phone that sleeps stops the countdown. Later than this, the sound has left the daemon's memory.
const LATEST_S = 10;
const TICK_MS = 100;

// The take under way, with Date.now() at its start; and what came of the last one.
let take = null;
let outcome = null;

export function isRecording() {
  return take !== null;
}

function chosenSource() {
  const { sources } = connection.now;
  const listening = sources.find(({ state }) => state === "listening");
  return sources.find(({ name }) => name === draft.source) ?? listening ?? sources[0];
}

function tell(label, text, isTrouble = false) {
  outcome = { label, text, isTrouble };
  redraw();
}

async function save({ source, label }, seconds) {
  tell(label, "Saving…");
  try {
    const { advice } = await request("api/examples", { source, label, seconds });
    tell(label, advice ? `Saved. ${advice}` : "Saved. Play it, to check that it holds the sound.");
  } catch (error) {
    tell(label, error.message, true);
  }
}

function wanted() {
  return { source: chosenSource().name, label: draft.sound.label };
}

function recordedS() {
  return Math.max(0, (Date.now() - take.startedAt) / 1000 - PRESS_S);
}

function stop() {
  clearInterval(take.timer);
  take = null;
  redraw();
}

async function finish() {
  const finished = take;
  const seconds = recordedS();
  stop();
  if (seconds > LATEST_S) tell(finished.label, "The page was asleep, so nothing was saved.", true);
  else if (seconds >= SHORTEST_S) await save(finished, seconds);
}

function start() {
  const timer = setInterval(() => (recordedS() < TAKE_S ? redraw() : finish()), TICK_MS);
  take = { ...wanted(), startedAt: Date.now(), timer };
  outcome = null;
  redraw();
}

function sourceChoice() {
  const { sources } = connection.now;
  if (sources.length < 2) return nothing;
  const chosen = chosenSource();
  const option = (source) => html`
    <option value=${source.name} .selected=${live(source === chosen)}>${source.name}</option>
  `;
  return html`
    <label>
      Record from
      <select ?disabled=${isRecording()} @change=${(e) => changeDraft({ source: e.target.value })}>
        ${sources.map(option)}
      </select>
    </label>
  `;
}

function message() {
  const source = chosenSource();
  if (take) return html`<p><strong>Make the sound now.</strong></p>`;
  if (outcome?.label === draft.sound.label) {
    return html`<p class=${outcome.isTrouble ? "trouble" : ""}>${outcome.text}</p>`;
  }
  return html`<p class="quiet">
    Press Record, and make the sound where the microphone of “${source.name}” will hear it.
    “It just happened” saves its last ${JUST_HAPPENED_S} seconds.
  </p>`;
}

function countdown() {
  if (!take) return nothing;
  const leftS = Math.max(0, TAKE_S - recordedS());
  return html`
    <p class="countdown" role="timer">${Math.ceil(leftS)} s</p>
    <progress max=${TAKE_S} .value=${leftS} aria-label="Time left"></progress>
  `;
}

// The two buttons stay in place while it records, so that the focus and the finger stay on them.
export function recorder() {
  const saveLast = () => save(wanted(), JUST_HAPPENED_S);
  return html`
    ${sourceChoice()}
    <div class="pair">
      <button class="primary" @click=${once(() => (take ? finish() : start()))}>
        ${take ? html`${icon("check")}Done` : html`${icon("mic")}Record`}
      </button>
      <button @click=${once(() => (take ? stop() : saveLast()))}>
        ${take ? "Cancel" : "It just happened"}
      </button>
    </div>
    <div class="take ${take ? "recording" : ""}">
      <div role="status">${message()}</div>
      ${countdown()}
    </div>
  `;
}
