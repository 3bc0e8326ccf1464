// Step 4: make the sound, and see whether it is heard.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { connection } from "../common/connection.js";
import { html } from "../common/html.js";
import { icon, soundIcon } from "../common/icons.js";
import { keepFresh } from "../common/router.js";
import { when } from "../common/words.js";
import { draft, draftGroup, goTo, onChange, redraw, unlearnt } from "./state.js";

// How long the box stays lit after a sound begins.
const LIT_MS = 4000;
// Long enough for a stream's delay, and for two clocks that differ.
const RECENT_MS = 60_000;
const N_SHOWN = 3;
// The label whose latest events these are, and Date.now() when they gained one.
let followed = null;
let heard = [];
let heardAt = 0;

function wantedLabel() {
  return draft.step === "try" ? draft.sound.label : null;
}

async function load() {
  const label = wantedLabel();
  const wasFollowed = label === followed;
  followed = label;
  if (!wasFollowed) heard = [];
  if (!label) return;
  const { events } = await request(`api/events?${new URLSearchParams({ label, limit: N_SHOWN })}`);
  if (label !== followed) return;
  const isNew = events.length && events[0].number > (heard[0]?.number ?? 0);
  if (wasFollowed && isNew && isRecent(events[0])) heardAt = Date.now();
  heard = events;
  redraw();
}

// One that came while the view was hidden is not lit up on returning to it.
function isRecent({ time }) {
  return Date.now() - Date.parse(time) < RECENT_MS;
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

function timesHeard(group) {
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
    <p id="times-heard" class="quiet">${timesHeard(group)}</p>
    <div class="pair">
      <button @click=${once(() => goTo("examples"))}>Add examples</button>
      <button class="primary" @click=${once(() => goTo("name", { typed: "", sound: null }))}>
        Finish
      </button>
    </div>
  `;
}

keepFresh("teach", ["history"], load);
onChange(() => wantedLabel() !== followed && load());
