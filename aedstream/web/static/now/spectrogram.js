// A source's last seconds as a scrolling spectrogram, with its events marked on it.

export const SHOWN_S = 15;
const BANDS = 64;
// Levels are bytes of half a decibel. The colours span this many, down from the loudest.
const LEVEL_RANGE = 130;
// What counts as the loudest falls by this much with each column.
const LOUDEST_FALL = 0.015;
// If the clock runs ahead of the columns by more than this, audio was lost, and a gap is left.
const MAX_DRIFT_COLUMNS = 5;
// Red, green and blue, from quiet to loud.
const COLOURS = [
  [0, 0, 8],
  [60, 16, 110],
  [170, 50, 120],
  [248, 130, 90],
  [252, 250, 190],
];
const OPAQUE = 255;
// Events that would overlap are marked in lanes, one below another.
const LANE_PX = 24;
const LANE_GAP_PX = 2;
const BAR_PX = 3;
const TAG_HEIGHT_PX = 17;
const TAG_PADDING_PX = 4;
const FONT_PX = 13;

// share runs from 0, which is quiet, to 1.
function colourOf(share) {
  const position = Math.min(0.999, Math.max(0, share)) * (COLOURS.length - 1);
  const index = Math.floor(position);
  const lower = COLOURS[index];
  const upper = COLOURS[index + 1];
  return lower.map((value, part) => value + (upper[part] - value) * (position - index));
}

// laneEnds holds how far to the right each lane is used.
function claimLane(laneEnds, left, right) {
  let lane = 0;
  while (lane < laneEnds.length && laneEnds[lane] > left) lane++;
  laneEnds[lane] = right + LANE_GAP_PX;
  return lane;
}

export class Spectrogram {
  #canvas;
  // A pixel for each column and band. It is stretched over the canvas.
  #strip = Object.assign(document.createElement("canvas"), { height: BANDS });
  // The source's clock at the right edge.
  #clockS = 0;
  #loudest = LEVEL_RANGE;

  constructor(canvas) {
    this.#canvas = canvas;
  }

  // spectra is base64 of levels shaped (column, band), and they end at clock.
  addColumns({ clock, column_s, spectra }) {
    const levels = Uint8Array.from(atob(spectra), (char) => char.charCodeAt(0));
    const nColumns = levels.length / BANDS;
    const width = Math.round(SHOWN_S / column_s);
    if (this.#strip.width !== width) this.#strip.width = width; // setting it clears the strip
    const nElapsed = Math.round((clock - this.#clockS) / column_s);
    this.#clockS = clock;
    if (!nColumns) return;

    this.#loudest = Math.max(LEVEL_RANGE, this.#loudest - LOUDEST_FALL * nColumns);
    for (const level of levels) this.#loudest = Math.max(this.#loudest, level);
    const shift = nElapsed - nColumns > MAX_DRIFT_COLUMNS ? nElapsed : nColumns;
    const context = this.#strip.getContext("2d");
    context.globalCompositeOperation = "copy";
    context.drawImage(this.#strip, -shift, 0);
    context.putImageData(this.#paint(levels, nColumns), width - nColumns, 0);
  }

  #paint(levels, nColumns) {
    const image = new ImageData(nColumns, BANDS);
    for (let column = 0; column < nColumns; column++) {
      for (let band = 0; band < BANDS; band++) {
        const share = 1 + (levels[column * BANDS + band] - this.#loudest) / LEVEL_RANGE;
        const row = BANDS - 1 - band;
        image.data.set([...colourOf(share), OPAQUE], 4 * (row * nColumns + column));
      }
    }
    return image;
  }

  draw(events) {
    const size = { width: this.#canvas.clientWidth, height: this.#canvas.clientHeight };
    this.#canvas.width = size.width * devicePixelRatio;
    this.#canvas.height = size.height * devicePixelRatio;
    const context = this.#canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.drawImage(this.#strip, 0, 0, size.width, size.height);
    context.font = `600 ${FONT_PX}px system-ui, sans-serif`;
    const laneEnds = [];
    const byOnset = [...events].sort((a, b) => a.onset - b.onset);
    for (const event of byOnset) this.#markEvent(context, size, laneEnds, event);
  }

  #markEvent(context, { width, height }, laneEnds, { label, onset, offset }) {
    const xOf = (timeS) => width * (1 + (timeS - this.#clockS) / SHOWN_S);
    const left = xOf(onset);
    const right = xOf(offset ?? this.#clockS);
    // The tag begins at the onset, but stays in view until the event's end pushes it out.
    const tagWidth = context.measureText(label).width + 2 * TAG_PADDING_PX;
    const leftmost = Math.min(0, right - tagWidth);
    const tagLeft = Math.min(Math.max(left, leftmost), width - tagWidth);
    const lane = claimLane(laneEnds, Math.min(left, tagLeft), Math.max(right, tagLeft + tagWidth));
    const top = BAR_PX + LANE_PX * lane;
    const tagTop = top + BAR_PX;

    context.strokeStyle = "#fffa";
    context.strokeRect(left, top, right - left, height);
    context.fillStyle = "#000b";
    context.fillRect(tagLeft, tagTop, tagWidth, TAG_HEIGHT_PX);
    context.fillStyle = "#fff";
    context.fillRect(left, top, Math.max(2, right - left), BAR_PX);
    context.fillText(label, tagLeft + TAG_PADDING_PX, tagTop + FONT_PX);
  }
}
