// Fits a source to its room: listens to an ordinary day, and proposes sensitivities.
import { request } from "../common/api.js";
import { once, renderSteadily } from "../common/buttons.js";
import { connection, onUpdate } from "../common/connection.js";
import { confirmed } from "../common/dialogs.js";
import { html, nothing, repeat } from "../common/html.js";
import { loadLabels } from "../common/labels.js";
import { isShown, keepFresh } from "../common/router.js";
import { amount, asSettings, proposalInWords } from "./proposal.js";

const HOURS = [1, 3, 8, 24];
const PAUSES = {
  silent: "is silent, so it may be muted. This goes on when the sound is back",
  lost: "is giving no audio. This goes on when the sound is back",
  ended: "has stopped. You can finish with what has been heard",
};

export const tuneSection = document.createElement("section");
Object.assign(tuneSection, { id: "tune", className: "card stack", tabIndex: -1 });
tuneSection.ariaLabel = "Fit it to a room";
// The daemon's last answer, and null before its first.
let tuning = null;
let failure = null;
const chosen = { source: null, hours: 3 };

async function refresh() {
  if (!connection.now.has_store) return;
  try {
    const answer = await request("api/tuning");
    if (answer.proposal) await loadLabels();
    tuning = answer;
    failure = null;
  } catch (error) {
    failure = `Its state could not be read. ${error.message}`;
  }
  draw();
}

// The pressed button is about to go, so the section takes the keyboard's focus.
async function post(path, body = {}) {
  await request(path, body);
  tuneSection.focus({ preventScroll: true });
}

function start(event) {
  const { source, hours } = event.target.elements;
  return post("api/tuning", { source: source.value, hours: Number(hours.value) });
}

async function discard(title, explanation, verb) {
  if (await confirmed(title, explanation, verb)) await post("api/tuning/discard");
}

function offer() {
  const names = connection.now.sources.map(({ name }) => name);
  const sourceOption = (name) =>
    html`<option value=${name} ?selected=${name === chosen.source}>${name}</option>`;
  const hoursOption = (hours) => html`
    <option value=${hours} ?selected=${hours === chosen.hours}>${amount(3600 * hours)}</option>
  `;
  return html`
    <form class="stack" @submit=${once(start)}>
      <p class="advice">
        <strong>Every sound that it reports in that time counts as a false alarm.</strong>
        So choose a time without real knocks, coughs or cries. Warnings such as a smoke alarm are
        never made less sensitive, and nothing changes until you apply the result.
      </p>
      <div class="row choices">
        <label>
          Source
          <select name="source" @change=${(event) => (chosen.source = event.target.value)}>
            ${repeat(names, (name) => name, sourceOption)}
          </select>
        </label>
        <label>
          For
          <select name="hours" @change=${(event) => (chosen.hours = Number(event.target.value))}>
            ${HOURS.map(hoursOption)}
          </select>
        </label>
        <button class="primary">Start listening</button>
      </div>
    </form>
  `;
}

function pause(name) {
  if (!connection.isConnected) return "Not connected, so how far it has got is not known.";
  const reason = PAUSES[connection.now.sources.find((each) => each.name === name)?.state];
  return reason && `Paused: ${name} ${reason}.`;
}

function progress({ source, heard_s, wanted_s }) {
  const paused = pause(source);
  const stop = () => discard("Stop listening?", "What it has counted so far is lost.", "Stop");
  return html`
    <label>
      <strong>${paused ? "Tuning" : "Listening to"} ${source}: ${amount(heard_s)} of
        ${amount(wanted_s)}</strong>
      <progress max=${wanted_s} value=${heard_s}></progress>
    </label>
    <p class="quiet">
      You can close this page. Training or a restart of aedstream would end the listening.
    </p>
    <div class="row">
      <button @click=${once(() => post("api/tuning/finish"))}>Finish now</button>
      <button @click=${once(stop)}>Cancel</button>
    </div>
    ${paused ? html`<p class="trouble" role="status">${paused}</p>` : nothing}
  `;
}

function result({ source, proposal, is_applied }) {
  const forget = () => post("api/tuning/discard");
  const reject = () => discard("Discard this result?", "Nothing will be changed.", "Discard");
  const apply = () => post("api/settings", { source, ...asSettings(proposal) });
  const applied = html`<p role="status"><strong>Applied.</strong> Settings can change it.</p>`;
  const done = html`
    ${proposal.changes.length ? applied : nothing}
    <p><button @click=${once(forget)}>Done</button></p>
  `;
  const undecided = html`
    <div class="row">
      <button class="primary" @click=${once(apply)}>Apply</button>
      <button @click=${once(reject)}>Discard</button>
    </div>
  `;
  return html`${proposalInWords(source, proposal)} ${is_applied ? done : undecided}`;
}

function stage() {
  if (tuning.state === "listening") return progress(tuning);
  if (tuning.state === "finishing") {
    return html`<p role="status"><strong>Working out what suits ${tuning.source}…</strong></p>`;
  }
  const notice = html`
    <p class="trouble" role="status">Tuning ${tuning.source}: ${tuning.notice}</p>
  `;
  return html`${tuning.notice ? notice : nothing} ${tuning.proposal ? result(tuning) : offer()}`;
}

function draw() {
  const content = html`
    <h2>Fit it to a room</h2>
    <p class="quiet">
      aedstream listens to a room's ordinary day, and proposes how sensitive to be there for each
      sound. It records nothing for this. Teach first, and do this last.
    </p>
    ${failure ? html`<p class="trouble" role="alert">${failure}</p>` : nothing}
    ${tuning ? stage() : nothing}
  `;
  renderSteadily(content, tuneSection);
}

// A pause follows the source's state.
onUpdate("now", () => isShown("teach") && draw());
keepFresh("teach", ["training", "settings"], refresh);
