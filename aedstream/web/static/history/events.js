// The events in an open row, a page at a time, and what can be done with each.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { askForLabel, confirmed } from "../common/dialogs.js";
import { html, nothing, repeat } from "../common/html.js";
import { icon } from "../common/icons.js";
import "../common/player.js";
import { say } from "../common/toast.js";
import { duration, when } from "../common/words.js";
import { sayDeleted } from "./deleted.js";
import { knownLabels, turnPage, updateAfterChange } from "./state.js";

async function mark(event, verdict, label) {
  const { note } = await request(`api/events/${event.number}/verdict`, { verdict, label });
  say(note);
  await updateAfterChange();
}

async function relabel(event) {
  const label = await askForLabel("What was it?", knownLabels());
  if (label) await mark(event, "wrong", label);
}

// The button that had the focus may be gone, so the focus goes to the row's heading.
function headingAbove(button) {
  return button.closest("details").querySelector("summary");
}

async function remove(event, title, button) {
  const heading = headingAbove(button);
  const explanation = `${title} is deleted for good, with its audio and any example made from it.`;
  if (!(await confirmed("Delete this sound?", explanation, "Delete"))) return;
  sayDeleted(await request(`api/events/${event.number}/delete`, {}));
  await updateAfterChange();
  heading.focus({ preventScroll: true });
}

function loudness({ level_dbfs: dbfs, level_db_spl: spl }) {
  if (spl !== null) return `${Math.round(spl)} dB SPL`;
  return dbfs === null ? "" : `${Math.round(dbfs)} dBFS`;
}

// Pressing a mark again takes it back.
function markButton(event, title, word, isPressed, action) {
  return html`
    <button aria-label="${word}: ${title}" aria-pressed=${isPressed}
      ?disabled=${event.seconds === null}
      @click=${once(() => (isPressed ? mark(event, null) : action()))}>${word}</button>
  `;
}

function eventRow(event) {
  const { number, verdict, seconds } = event;
  const time = when(event.time, { seconds: true });
  const title = `${event.name} at ${time}`;
  const isRelabelled = event.label !== event.detected.label;
  const length = seconds === null ? "still sounding" : duration(seconds);
  const facts = [event.source, length, loudness(event)].filter(Boolean);
  const player = html`<play-button src="api/events/${number}/clip" label=${title}></play-button>`;
  const earlierName = html`<s class="quiet">${event.detected.name}</s>`;
  return html`
    <li class=${verdict === "wrong" ? "event wrong" : "event"}>
      <div class="facts">
        <time>${time}</time>
        <p class="name">${isRelabelled ? earlierName : nothing} <span>${event.name}</span></p>
        <p class="quiet">${facts.join(" · ")}</p>
      </div>
      ${event.has_clip ? player : html`<p class="quiet no-audio">No audio</p>`}
      <div class="marks">
        ${markButton(event, title, "Right", verdict === "right", () => mark(event, "right"))}
        ${markButton(event, title, "Wrong", verdict === "wrong", () => mark(event, "wrong"))}
        ${markButton(event, title, "Relabel", isRelabelled, () => relabel(event))}
        <button aria-label="Delete: ${title}" title="Delete" ?disabled=${seconds === null}
          @click=${once(({ currentTarget }) => remove(event, title, currentTarget))}>
          ${icon("trash-2")}
        </button>
      </div>
    </li>
  `;
}

function pageButton(list, word, places, isPossible) {
  async function turn({ currentTarget }) {
    const heading = headingAbove(currentTarget);
    await turnPage(list, places);
    heading.focus();
  }
  return html`<button ?disabled=${!isPossible} @click=${once(turn)}>${word}</button>`;
}

export function eventList(list) {
  const { page, places, error } = list;
  if (error) return html`<p class="trouble">These sounds cannot be listed. ${error}</p>`;
  if (!page) return html`<p class="quiet none">Loading…</p>`;
  const pages = html`
    <div class="row pages">
      ${pageButton(list, "Newer", places.slice(0, -1), places.length)}
      <p class="quiet grow">Page ${places.length + 1}</p>
      ${pageButton(list, "Older", [...places, page.next], page.next)}
    </div>
  `;
  return html`
    <ul>${repeat(page.events, ({ number }) => number, eventRow)}</ul>
    ${page.next || places.length ? pages : nothing}
  `;
}
