// Picks examples from recent events. It marks the event, exactly as History does.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { html, nothing, repeat } from "../common/html.js";
import { describeLabel, WARNING } from "../common/labels.js";
import "../common/player.js";
import { keepFresh } from "../common/router.js";
import { when } from "../common/words.js";
import { draft, draftGroup, redraw } from "./state.js";

// Many events have no clip, so more are read than are shown.
const N_READ = 200;
const N_SHOWN = 8;
let isOpen = false;
// Null until they have been read.
let events = null;
let hasFailed = false;

async function load() {
  if (!isOpen || draft.step !== "examples") return;
  try {
    const answer = await request(`api/events?limit=${N_READ}`);
    const playable = answer.events.filter(({ clip, offset }) => clip && offset !== null);
    // A warning is never silenced from here.
    const safe = playable.filter(({ label }) => describeLabel(label).rank !== WARNING);
    events = safe.slice(0, N_SHOWN);
    hasFailed = false;
  } catch {
    hasFailed = true;
  }
  redraw();
}

function mark(event, isWanted) {
  const { label } = draft.sound;
  const picked = event.label === label ? { verdict: "right" } : { verdict: "wrong", label };
  return request(`api/events/${event.number}/verdict`, isWanted ? picked : { verdict: null });
}

function eventRow(event) {
  const time = when(Date.parse(event.time) / 1000, { seconds: true });
  const { name } = describeLabel(event.label);
  const fileName = `${event.run}-${event.id}.wav`;
  const isUsed = draftGroup().examples.some((example) => example.name === fileName);
  return html`
    <li class="row">
      <p class="grow">${name}<br><small class="quiet">${event.source} · ${time}</small></p>
      <play-button src=${event.clip.slice(1)} label="${name} at ${time}"></play-button>
      <button class="use" aria-pressed=${isUsed} aria-label="Use ${name} at ${time}"
        @click=${once(() => mark(event, !isUsed))}>${isUsed ? "Used" : "Use"}</button>
    </li>
  `;
}

function content() {
  if (hasFailed) return html`<p class="trouble">The recent sounds cannot be read just now.</p>`;
  if (!events) return nothing;
  if (!events.length) {
    return html`<p class="quiet">No recent sound has its audio kept. Settings shows what is.</p>`;
  }
  return html`
    <p class="quiet">
      Use one if it was really “${draft.sound.name}”. Training then stops reporting it as anything
      that it was mistaken for.
    </p>
    <ul class="rows">${repeat(events, ({ number }) => number, eventRow)}</ul>
  `;
}

function onToggle(event) {
  isOpen = event.target.open;
  load();
}

export function picker() {
  return html`
    <details id="picker" .open=${isOpen} @toggle=${onToggle}>
      <summary>Pick from recent sounds</summary>
      ${content()}
    </details>
  `;
}

keepFresh("teach", ["history"], load);
