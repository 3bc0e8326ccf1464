// Each source's state. Opening one shows its spectrogram and scores, which cost the daemon more.
import { connection, onUpdate, watch } from "../common/connection.js";
import { html, nothing, render, repeat } from "../common/html.js";
import { icon } from "../common/icons.js";
import { describeLabel } from "../common/labels.js";
import { isShown, onNavigation } from "../common/router.js";
import { SHOWN_S, Spectrogram } from "./spectrogram.js";
import { stateInWords } from "./status.js";

// A score of 1 is at its threshold, which now.css marks this far along the bar.
const THRESHOLD_PERCENT = 75;
// A peak falls by only this much with each picture, so that it can be seen.
const SCORE_FALL = 0.03;

// One source's live picture, drawn inside its <details>.
class Monitor {
  // The events that are in view, by id, and each label's score.
  #events = new Map();
  #scores = new Map();
  #spectrogram;

  constructor(source, details) {
    this.source = source;
    this.details = details;
    this.#spectrogram = new Spectrogram(details.querySelector("canvas"));
  }

  onMessage(message) {
    if (message.phase) this.#events.set(message.id, message);
    else this.#onStatus(message);
  }

  // A status lists the open events, which repairs any start or end that was missed.
  #onStatus({ open, clock, level_dbfs }) {
    const openIds = new Set(open.map((event) => event.id));
    for (const [id, event] of this.#events) {
      if (event.offset == null && !openIds.has(id)) event.offset = clock;
      if (event.offset != null && event.offset < clock - SHOWN_S) this.#events.delete(id);
    }
    for (const event of open) {
      if (!this.#events.has(event.id)) this.#events.set(event.id, event);
    }
    this.details.querySelector(".level").textContent = `Level: ${Math.round(level_dbfs)} dBFS.`;
  }

  onPicture(picture) {
    this.#spectrogram.addColumns(picture);
    const events = [...this.#events.values()];
    const named = events.map((event) => ({ ...event, label: describeLabel(event.label).name }));
    this.#spectrogram.draw(named);
    const openLabels = new Set(events.filter((e) => e.offset == null).map((e) => e.label));
    const bars = picture.scores.map(([label, score]) => this.#bar(label, score, openLabels));
    render(bars, this.details.querySelector(".scores"));
  }

  // score is null for a label that a rule or a template finds.
  #bar(label, score, openLabels) {
    const isOpen = openLabels.has(label);
    const held = Math.max(score ?? 0, (this.#scores.get(label) ?? 0) - SCORE_FALL);
    this.#scores.set(label, held);
    const width = Math.min(100, THRESHOLD_PERCENT * (isOpen ? Math.max(1, held) : held));
    const bar = html`<div class="bar"><div .style=${`width: ${width}%`}></div></div>`;
    const pattern = html`<div class="quiet">${isOpen ? "matched" : "no match"}</div>`;
    const meter = score === null ? pattern : bar;
    return html`<li class=${isOpen ? "on" : ""}>${describeLabel(label).name}${meter}</li>`;
  }
}

let monitor = null;

function askForPictures() {
  const isSeen = monitor && isShown("now") && !document.hidden;
  watch(isSeen ? monitor.source : "");
}

function onToggle(source, details) {
  if (details.open) {
    if (monitor && monitor.details !== details) monitor.details.open = false;
    monitor = new Monitor(source, details);
  } else if (monitor?.details === details) {
    monitor = null;
  }
  askForPictures();
}

function sourceRow(source) {
  const isListening = connection.isConnected && source.state === "listening";
  const off = source.warnings_off.join(", ");
  return html`
    <li>
      <details @toggle=${(event) => onToggle(source.name, event.target)}>
        <summary>
          ${icon(isListening ? "mic" : "mic-off")}
          <span class="grow">
            <strong>${source.name}</strong><br>
            <span class="state ${isListening ? "good" : "quiet"}">${stateInWords(source)}</span>
            ${off ? html`<br><small class="quiet">Turned off: ${off}</small>` : nothing}
          </span>
        </summary>
        <div class="stack" ?hidden=${!connection.isConnected}>
          <canvas role="img" aria-label="Spectrogram of the last ${SHOWN_S} seconds"></canvas>
          <p class="quiet">
            <span class="level"></span> A sound is reported once its bar passes the mark.
          </p>
          <ul class="scores" aria-label="Scores"></ul>
        </div>
      </details>
    </li>
  `;
}

export function sourceList(sources) {
  return html`
    <section id="sources" class="card" aria-labelledby="sources-title">
      <h2 id="sources-title">Sources</h2>
      <p class="quiet">Open one to see its spectrogram and scores.</p>
      <ul class="rows">${repeat(sources, ({ name }) => name, sourceRow)}</ul>
    </section>
  `;
}

onUpdate("picture", (picture) => picture.source === monitor?.source && monitor.onPicture(picture));
onUpdate("message", (message) => message.source === monitor?.source && monitor.onMessage(message));
onUpdate("now", () => {
  // The daemon may come back with new ids and a new clock.
  if (monitor && !connection.isConnected) monitor = new Monitor(monitor.source, monitor.details);
});
onNavigation(askForPictures);
document.addEventListener("visibilitychange", askForPictures);
