// Step 4: make the sound, and see whether it is heard.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { connection } from "../common/connection.js";
import { html } from "../common/html.js";
import { icon, soundIcon } from "../common/icons.js";
import { keepFresh } from "../common/router.js";
import { when } from "../common/words.js";
import { daemon, draft, draftGroup, goTo, onChange, redraw, unlearnt } from "./state.js";

// How long the box stays lit after a sound begins.
const LIT_MS = 4000;
const N_SHOWN = 3;
// The question that was last asked, its answer, and Date.now() when that gained an event.
let asked = "";
let heard = [];
let heardAt = 0;

// Empty when there is nothing to ask.
function question() {
  if (draft.step !== "try" || !daemon.training?.trained) return "";
  const since = new Date(1000 * daemon.training.trained).toISOString();
  return `api/events?${new URLSearchParams({ label: draft.sound.label, since, limit: N_SHOWN })}`;
}

async function load() {
  const path = question();
  const isSameQuestion = path === asked;
  asked = path;
  if (!isSameQuestion) heard = [];
  if (!path) return;
  const { events } = await request(path);
  if (path !== asked) return;
  const isNew = events.length && events[0].time > (heard[0]?.time ?? "");
  if (isSameQuestion && isNew) heardAt = Date.now();
  heard = events;
  redraw();
}

// Why the sound would not be heard, if there is a reason.
function obstacle(group) {
  if (!connection.isConnected) return "Not connected";
  if (!group.sources.length) {
    const isLearnt = group.examples.some(({ is_learnt }) => is_learnt !== false);
    return isLearnt ? "It is turned off. Turn it on in Settings." : "It has not been learnt yet.";
  }
  const able = connection.now.sources.filter(({ name }) => group.sources.includes(name));
  return able.some(({ state }) => state === "listening") ? null : "Nothing can be heard";
}

function box(group) {
  const reason = obstacle(group);
  if (reason) return html`<p class="trial">${icon("mic-off")}${reason}</p>`;
  if (heard.length && Date.now() - heardAt < LIT_MS) {
    return html`<p class="trial heard">${soundIcon(group)}Heard: ${group.name}</p>`;
  }
  return html`<p class="trial">${icon("ear")}Make the sound now</p>`;
}

function history(group) {
  if (unlearnt(group).length) return "Some of its examples have not been learnt yet.";
  if (!heard.length) return "If nothing shows here, add more examples and train again.";
  const times = heard.map(
    ({ time, source }) => `${when(Date.parse(time) / 1000, { seconds: true })} in ${source}`,
  );
  return `Last heard at ${times.join(", ")}.`;
}

export function tryStep() {
  const group = draftGroup();
  return html`
    <div role="status">${box(group)}</div>
    <p id="times-heard" class="quiet">${history(group)}</p>
    <div class="pair">
      <button @click=${once(() => goTo("examples"))}>Add examples</button>
      <button class="primary" @click=${once(() => goTo("name", { typed: "", sound: null }))}>
        Finish
      </button>
    </div>
  `;
}

keepFresh("teach", ["history"], load);
onChange(() => question() !== asked && load());
