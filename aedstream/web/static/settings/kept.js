// What audio is kept, how much of it there is, and deleting all history.
import { request } from "../common/api.js";
import { once, renderSteadily } from "../common/buttons.js";
import { confirmed } from "../common/dialogs.js";
import { html, nothing } from "../common/html.js";
import { icon } from "../common/icons.js";
import { needsStore } from "../common/no_store.js";
import { keepFresh } from "../common/router.js";
import { say } from "../common/toast.js";
import { counted } from "../common/words.js";

// Every event changes the history, and measuring a large store takes a moment.
const REST_MS = 1000;
// Deleting from a large store can take minutes.
const DELETING_PATIENCE_MS = 600_000;
const DATE = new Intl.DateTimeFormat([], { dateStyle: "long" });

export const keptAudio = document.createElement("section");
keptAudio.className = "card stack";
let kept = null;
let failure = null;

function size(nBytes) {
  const number = (value) => value.toLocaleString([], { maximumSignificantDigits: 3 });
  if (nBytes >= 1e9) return `${number(nBytes / 1e9)} GB`;
  if (nBytes >= 1e6) return `${number(nBytes / 1e6)} MB`;
  return `${Math.ceil(nBytes / 1e3)} kB`;
}

function amounts(store) {
  const row = (title, { count, n_bytes }) => html`
    <tr>
      <th scope="row">${title}</th>
      <td>${count.toLocaleString()}</td>
      <td>${size(n_bytes)}</td>
    </tr>
  `;
  return html`
    <table>
      <thead>
        <tr><th scope="col">Kept now</th><th scope="col">Number</th><th scope="col">Size</th></tr>
      </thead>
      <tbody>
        ${row("Clips heard live", store.live_clips)}
        ${row("Imported clips", store.imported_clips)}
        ${row("Examples for teaching", store.examples)}
        ${row("Retrained models", store.models)}
        ${row("Database of events", store.events)}
        ${store.other_files.count ? row("Other files among the clips", store.other_files) : nothing}
      </tbody>
    </table>
  `;
}

function fact(title, words) {
  return html`<div><dt>${title}</dt><dd>${words}</dd></div>`;
}

function oldestInWords({ oldest_event_s, oldest_clip_s }) {
  if (oldest_event_s === null) return "No event is kept.";
  const event = `The oldest event is from ${DATE.format(1000 * oldest_event_s)}`;
  if (oldest_clip_s === null) return `${event}.`;
  return `${event}, and the oldest clip from ${DATE.format(1000 * oldest_clip_s)}.`;
}

function speechInWords({ is_speech_silenced }) {
  if (!is_speech_silenced) return "Speech is recorded, because the settings ask for its clips.";
  return `It is silenced before and after the sound. Speech during the sound stays in its clip, as
    does speech that was not noticed.`;
}

function storeFacts(store) {
  const { with_clips, without_clips } = store;
  const clips = with_clips.length
    ? `${with_clips.join(", ")}. A clip begins ${store.lead_in_s} s before the sound, and holds up
      to ${store.max_clip_s} s of it.`
    : "None. No new clips are being kept.";
  const limits = `What was heard live is deleted after ${counted(store.max_days, "day")}, or sooner,
    oldest clips first, once it takes ${size(1e6 * store.max_mb)}. Imports, examples and models do
    not count towards that, and stay until you delete them.`;
  return [
    fact("Since when", oldestInWords(store)),
    fact("For how long", limits),
    fact("Sounds that get a clip", clips),
    without_clips.length ? fact("Sounds that never do", `${without_clips.join(", ")}.`) : nothing,
    with_clips.length ? fact("Speech", speechInWords(store)) : nothing,
  ];
}

function otherFacts({ store, is_audio_sent }) {
  const nearMisses = store ? ", and near misses for ten minutes" : "";
  const sent = is_audio_sent
    ? "They carry a clip of the sound, so that audio leaves this machine."
    : "No audio is attached to them.";
  return [
    fact("Only in memory", `The last seconds of each source${nearMisses}.`),
    fact("Notifications", sent),
  ];
}

function countsInWords({ events, clips, examples }) {
  const others = `${counted(clips, "clip")} and ${counted(examples, "example")}`;
  return `${counted(events, "event")}, ${others}`;
}

// What a deletion leaves behind.
function notesOf({ notes = [] }) {
  return notes.join(" ");
}

// The range is by the daemon's clock, and ends now, so nothing goes that the question left out.
async function deleteAll() {
  const { store, now_s } = await request("api/kept");
  const range = {
    since: new Date(1000 * Math.min(0, store.oldest_event_s - 1)).toISOString(),
    until: new Date(1000 * Math.max(now_s, store.newest_event_s + 0.001)).toISOString(),
  };
  const counts = await request("api/delete", { ...range, dry_run: true }, DELETING_PATIENCE_MS);
  const explanation = `This deletes ${countsInWords(counts)}, from every source, with what was
    imported. The examples for teaching from that time go too, so the next training will not have
    them. It cannot be undone. ${notesOf(counts)}`;
  if (!(await confirmed("Delete all history?", explanation, "Delete"))) return;
  const deleted = await request("api/delete", range, DELETING_PATIENCE_MS);
  say(`Deleted ${countsInWords(deleted)}. ${notesOf(deleted)}`);
}

function content() {
  if (failure) return html`<p class="trouble">What is kept cannot be told just now. ${failure}</p>`;
  if (!kept) return html`<p class="quiet">Waiting for aedstream.</p>`;
  if (!kept.store) {
    return html`
      <p><strong>No audio is saved, and no history.</strong></p>
      <dl class="stack">${otherFacts(kept)}</dl>
      ${needsStore("to keep clips and a history")}
    `;
  }
  return html`
    ${amounts(kept.store)}
    <dl class="stack">${storeFacts(kept.store)}${otherFacts(kept)}</dl>
    <p><button @click=${once(deleteAll)}>${icon("trash-2")}Delete all history</button></p>
  `;
}

function draw() {
  renderSteadily(html`<h2>What is kept</h2>${content()}`, keptAudio);
}

keepFresh("settings", ["history", "training", "settings"], async () => {
  try {
    kept = await request("api/kept");
    failure = null;
  } catch (error) {
    failure = error.message;
  }
  draw();
  await new Promise((resolve) => setTimeout(resolve, REST_MS));
});
draw();
