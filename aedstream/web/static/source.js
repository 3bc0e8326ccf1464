// One source's card: its state, spectrogram, scores and controls.
import { ask, element, find, fromTemplate, notify } from "./common.js";

const SECONDS = 15, BANDS = 64, RANGE = 130, PEAK_FALL = 0.015;
const RAMP = [[0, 0, 8], [60, 16, 110], [170, 50, 120], [248, 130, 90], [252, 250, 190]];

function colour(share) {
  const at = Math.min(0.999, Math.max(0, share)) * (RAMP.length - 1), low = Math.floor(at);
  return RAMP[low].map((value, i) => value + (RAMP[low + 1][i] - value) * (at - low));
}

export class SourceCard {
  events = new Map();
  #bars = new Map();
  #strip = element("canvas", { height: BANDS });
  #clock = 0;
  #loudest = RANGE;

  constructor(name, hasStore) {
    this.name = name;
    this.node = fromTemplate("source");
    find("h2", this.node).textContent = name;
    const slider = find("[type=range]", this.node), which = find(".which", this.node);
    which.onchange = () => this.#showSensitivity();
    slider.oninput = () => (find("output", this.node).value = slider.value);
    slider.onchange = () => ask("api/sensitivity", { source: name, label: which.value, value: +slider.value });
    const form = find(".example", this.node);
    form.hidden = !hasStore;
    form.onsubmit = async (event) => {
      event.preventDefault();
      await ask("api/examples", { source: name, label: form.elements.label.value });
      notify(`Saved an example of ${form.elements.label.value}. Retrain to use it.`);
    };
  }

  describe({ labels, patterns, sensitivity, status }) {
    if (JSON.stringify(labels) !== JSON.stringify([...this.#bars.keys()])) {
      this.#bars = new Map(labels.map((label) => {
        const bar = element("div", { className: "bar" }, element("div"));
        return [label, { node: element("li", {}, label, bar), fill: bar.firstChild, score: 0 }];
      }));
      find(".scores", this.node).replaceChildren(...[...this.#bars.values()].map((bar) => bar.node));
      const tunable = labels.filter((label) => !patterns.includes(label));
      find(".which", this.node).replaceChildren(
        new Option("all labels", "*"), ...tunable.map((label) => new Option(label, label)),
      );
    }
    this.sensitivity = new Map(Object.entries(sensitivity));
    this.#showSensitivity();
    if (status && !this.state) this.takeStatus(status);
  }

  #showSensitivity() {
    const value = this.sensitivity.get(find(".which", this.node).value) ?? this.sensitivity.get("*");
    find("[type=range]", this.node).value = find("output", this.node).value = value;
  }

  open() {
    return [...this.events.values()].filter((event) => event.offset == null);
  }

  takeEvent(event) {
    this.events.set(event.id, event);
    this.#draw();
  }

  showState(state) {
    Object.assign(find(".state", this.node), { textContent: state, className: state === "listening" ? "state" : "state bad" });
  }

  // A status lists the open events, which repairs any start or end that was missed.
  takeStatus({ state, level_dbfs, open, clock }) {
    this.state = state;
    this.showState(state);
    find("meter", this.node).value = level_dbfs;
    find(".level", this.node).textContent = `${Math.round(level_dbfs)} dBFS`;
    for (const event of this.open()) if (!open.some(({ id }) => id === event.id)) event.offset = clock;
    for (const event of open) if (!this.events.has(event.id)) this.events.set(event.id, event);
    for (const [id, { offset }] of this.events) if (offset != null && offset < clock - SECONDS) this.events.delete(id);
  }

  takePicture({ clock, column_s, spectra, scores }) {
    const levels = Uint8Array.from(atob(spectra), (char) => char.charCodeAt(0));
    const count = levels.length / BANDS, strip = this.#strip, width = Math.round(SECONDS / column_s);
    if (strip.width !== width) strip.width = width;
    const gap = Math.round((clock - this.#clock) / column_s) - count;
    this.#clock = clock;
    if (count) {
      const context = strip.getContext("2d"), image = new ImageData(count, BANDS);
      this.#loudest = levels.reduce((a, b) => Math.max(a, b), Math.max(RANGE, this.#loudest - PEAK_FALL * count));
      levels.forEach((level, i) => {
        const pixel = (BANDS - 1 - (i % BANDS)) * count + Math.floor(i / BANDS);
        image.data.set([...colour(1 + (level - this.#loudest) / RANGE), 255], 4 * pixel);
      });
      context.globalCompositeOperation = "copy";
      context.drawImage(strip, -count - (gap > 5 ? gap : 0), 0);
      context.putImageData(image, width - count, 0);
    }
    const fresh = new Map(Object.entries(scores));
    // A peak falls away slowly, so that a near miss can be seen.
    for (const [label, bar] of this.#bars) bar.score = Math.max(fresh.get(label) ?? 0, bar.score - 0.03);
    this.#draw();
  }

  #draw() {
    const open = new Set(this.open().map((event) => event.label));
    for (const [label, { node, fill, score }] of this.#bars) {
      fill.style.width = `${Math.min(100, 75 * Math.max(score, open.has(label)))}%`;
      node.classList.toggle("on", open.has(label));
    }
    const canvas = find("canvas", this.node), { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = canvas.getContext("2d"), laneEnds = [];
    const x = (seconds) => width * (1 + (seconds - this.#clock) / SECONDS);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.drawImage(this.#strip, 0, 0, width, height);
    context.font = "600 13px system-ui, sans-serif";
    for (const { label, onset, offset } of [...this.events.values()].sort((a, b) => a.onset - b.onset)) {
      const left = x(onset), right = x(offset ?? this.#clock), size = context.measureText(label).width + 8;
      const textLeft = Math.min(Math.max(left, Math.min(0, right - size)), width - size);
      let lane = 0;
      while (laneEnds[lane] > Math.min(left, textLeft)) lane++;
      laneEnds[lane] = Math.max(right, textLeft + size) + 2;
      const top = 3 + 24 * lane;
      context.strokeStyle = "#fffa";
      context.strokeRect(left, top, right - left, height);
      context.fillStyle = "#000b";
      context.fillRect(textLeft, top + 3, size, 17);
      context.fillStyle = "#fff";
      context.fillRect(left, top, Math.max(2, right - left), 3);
      context.fillText(label, textLeft + 4, top + 16);
    }
  }
}
