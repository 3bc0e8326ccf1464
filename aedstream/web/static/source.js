// One source's card: its state, spectrogram, scores and controls.
import { element, find, fromTemplate, notify, request } from "./common.js";
import { SHOWN_S, Spectrogram } from "./spectrogram.js";

// A score of 1 is at its threshold, which page.css marks this far along the bar.
const THRESHOLD_PERCENT = 75;
// A peak falls by only this much with each picture, so that a near miss can be seen.
const SCORE_FALL = 0.03;

function scoreBar(label) {
  const fill = element("div");
  const track = element("div", { className: "bar" }, fill);
  return { node: element("li", {}, label, track), fill, score: 0 };
}

export class SourceCard {
  // Undefined until the first status.
  state;
  // The events that are in view, by id.
  #events = new Map();
  // Both are by label.
  #bars = new Map();
  #sensitivity = new Map();
  #spectrogram;
  #slider;
  #labelChoice;

  constructor(name, hasStore) {
    this.name = name;
    this.node = fromTemplate("source");
    find("h2", this.node).textContent = name;
    this.#spectrogram = new Spectrogram(find("canvas", this.node));

    this.#labelChoice = find(".which", this.node);
    this.#labelChoice.onchange = () => this.#showSensitivity();
    this.#slider = find("[type=range]", this.node);
    this.#slider.oninput = () => {
      find("output", this.node).value = this.#slider.value;
    };
    this.#slider.onchange = () => this.#saveSensitivity();

    const form = find(".example", this.node);
    form.hidden = !hasStore;
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#saveExample(form.elements.label.value);
    };
  }

  // Takes the source's entry in api/sources.
  describe({ labels, patterns, sensitivity, status }) {
    const shownLabels = [...this.#bars.keys()];
    if (JSON.stringify(labels) !== JSON.stringify(shownLabels)) this.#showLabels(labels, patterns);
    this.#sensitivity = new Map(Object.entries(sensitivity));
    this.#showSensitivity();
    if (status && !this.state) this.onStatus(status);
  }

  openEvents() {
    return [...this.#events.values()].filter((event) => event.offset == null);
  }

  showState(state) {
    const badge = find(".state", this.node);
    badge.textContent = state;
    badge.classList.toggle("bad", state !== "listening");
  }

  onEvent(event) {
    this.#events.set(event.id, event);
    this.#draw();
  }

  onStatus({ state, level_dbfs, open, clock }) {
    this.state = state;
    this.showState(state);
    find("meter", this.node).value = level_dbfs;
    find(".level", this.node).textContent = `${Math.round(level_dbfs)} dBFS`;
    this.#repairEvents(open, clock);
    for (const [id, { offset }] of this.#events) {
      if (offset != null && offset < clock - SHOWN_S) this.#events.delete(id);
    }
  }

  onPicture(picture) {
    this.#spectrogram.addColumns(picture);
    const scores = new Map(Object.entries(picture.scores));
    for (const [label, bar] of this.#bars) {
      bar.score = Math.max(scores.get(label) ?? 0, bar.score - SCORE_FALL);
    }
    this.#draw();
  }

  // A status lists the open events, which repairs any start or end that was missed.
  #repairEvents(open, clock) {
    const openIds = new Set(open.map((event) => event.id));
    for (const event of this.openEvents()) {
      if (!openIds.has(event.id)) event.offset = clock;
    }
    for (const event of open) {
      if (!this.#events.has(event.id)) this.#events.set(event.id, event);
    }
  }

  #showLabels(labels, patterns) {
    this.#bars = new Map(labels.map((label) => [label, scoreBar(label)]));
    const nodes = [...this.#bars.values()].map((bar) => bar.node);
    find(".scores", this.node).replaceChildren(...nodes);

    // A pattern has no sensitivity.
    const adjustable = labels.filter((label) => !patterns.includes(label));
    const options = adjustable.map((label) => new Option(label, label));
    this.#labelChoice.replaceChildren(new Option("all labels", "*"), ...options);
  }

  #showSensitivity() {
    const value = this.#sensitivity.get(this.#labelChoice.value) ?? this.#sensitivity.get("*");
    this.#slider.value = value;
    find("output", this.node).value = value;
  }

  async #saveSensitivity() {
    const label = this.#labelChoice.value;
    const value = Number(this.#slider.value);
    await request("api/sensitivity", { source: this.name, label, value });
  }

  async #saveExample(label) {
    await request("api/examples", { source: this.name, label });
    notify(`Saved an example of ${label}. Retrain to use it.`);
  }

  #draw() {
    const openLabels = new Set(this.openEvents().map((event) => event.label));
    for (const [label, bar] of this.#bars) {
      const isOpen = openLabels.has(label);
      const score = isOpen ? Math.max(1, bar.score) : bar.score;
      bar.fill.style.width = `${Math.min(100, THRESHOLD_PERCENT * score)}%`;
      bar.node.classList.toggle("on", isOpen);
    }
    this.#spectrogram.draw(this.#events.values());
  }
}
