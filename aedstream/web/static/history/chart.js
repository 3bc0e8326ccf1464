// Counts over time. Its bars are too narrow for a finger, so the whole chart is one control:
// a tap chooses the nearest bar, and the arrow keys and two buttons step from there.
import { html, nothing, svg } from "../common/html.js";
import { icon } from "../common/icons.js";
import { WARNING } from "../common/labels.js";
import { counted } from "../common/words.js";
import { chooseShownTimes } from "./controls.js";
import { chooseBar, chosenBar, state } from "./state.js";
import { listenedWords, spanName, tickName, unheardShare } from "./times.js";

// In pixels from the top. Above TOP is room for the tallest bar's count.
const MARKS = 7;
const TOP = 44;
const BASE = 144;
// As many as fit on a phone.
const MAX_TICKS = 5;
const MAX_WIDE_BARS = 10;
const COMPACT = new Intl.NumberFormat([], { notation: "compact" });

function heightOf(count) {
  return ((BASE - TOP) * count) / state.overview.grid.at(-1);
}

function across(nBars) {
  return `${(100 * nBars) / state.overview.bars.length}%`;
}

function hasWarning(bar) {
  return bar.sounds.some(({ rank }) => rank === WARNING);
}

function gridLine(count) {
  const y = BASE - heightOf(count);
  return svg`
    <line class=${count ? "grid" : "axis"} x2="100%" y1=${y} y2=${y}></line>
    <text class="scale" x="-6" y=${y + 4}>${COMPACT.format(count)}</text>
  `;
}

function backdrop(bar, index) {
  const unheardHeight = unheardShare([bar]) * (BASE - TOP);
  const place = { x: across(index), width: across(1) };
  return svg`
    <rect class=${bar === chosenBar() ? "column chosen" : "column"}
      x=${place.x} width=${place.width} height=${BASE}></rect>
    <rect class="unheard" x=${place.x} width=${place.width} y=${TOP} height=${unheardHeight}></rect>
  `;
}

function column(bar, index) {
  if (!bar.count) return nothing;
  // A single sound among thousands still shows.
  const height = Math.max(2, heightOf(bar.count));
  const middle = across(index + 0.5);
  const mark = svg`<circle class="mark" cx=${middle} cy=${MARKS} r="4"></circle>`;
  const count = bar.count < 10_000 ? bar.count : COMPACT.format(bar.count);
  return svg`
    <rect class="sounds" x=${across(index + 0.12)} width=${across(0.76)}
      y=${BASE - height} height=${height}></rect>
    <text class="count" x=${middle} y=${BASE - height - 4}>${count}</text>
    ${hasWarning(bar) ? mark : nothing}
  `;
}

// An hour is named at its beginning, and anything longer at its middle.
function tick(bar, index) {
  const { bars, unit } = state.overview;
  if (index % Math.ceil(bars.length / MAX_TICKS)) return nothing;
  const x = across(unit === "hour" ? index : index + 0.5);
  return svg`
    <line class="axis" x1=${x} x2=${x} y1=${BASE} y2=${BASE + 4}></line>
    <text class="tick" x=${x} y=${BASE + 18}>${tickName(bar, unit)}</text>
  `;
}

function step(by) {
  const { bars } = state.overview;
  const index = bars.indexOf(chosenBar());
  if (index < 0) chooseBar(by > 0 ? bars[0] : bars.at(-1));
  else chooseBar(bars[index + by] ?? bars[index]);
}

function onKey(event) {
  const { bars } = state.overview;
  const action = {
    ArrowLeft: () => step(-1),
    ArrowDown: () => step(-1),
    ArrowRight: () => step(1),
    ArrowUp: () => step(1),
    Home: () => chooseBar(bars[0]),
    End: () => chooseBar(bars.at(-1)),
    Escape: () => chooseBar(null),
  }[event.key];
  if (!action || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
}

function onTap(event) {
  const { bars } = state.overview;
  const { left, width } = event.currentTarget.querySelector("svg").getBoundingClientRect();
  const index = Math.floor((bars.length * (event.clientX - left)) / width);
  const bar = bars[Math.min(Math.max(0, index), bars.length - 1)];
  if (event.detail <= 1) chooseBar(bar === chosenBar() ? null : bar);
}

function spoken(bar) {
  if (!bar) return "The whole time";
  const sounds = counted(bar.count, "sound") + (hasWarning(bar) ? ", with a warning" : "");
  return `${spanName(bar.began, bar.ended)}: ${sounds}. ${listenedWords([bar])}`;
}

// For a button that goes away when it is pressed.
function leaving(action) {
  return ({ currentTarget }) => {
    currentTarget.closest(".chart").querySelector(".plot").focus({ preventScroll: true });
    action();
  };
}

export function chart() {
  const { bars, grid, unit } = state.overview;
  const bar = chosenBar();
  return html`
    <section class="card chart" aria-labelledby="chart-title">
      <div class="row">
        <h2 id="chart-title" class="grow">Sounds by ${unit}</h2>
        <span class="key warned">Warning</span>
        <span class="key unheard">Not listened</span>
      </div>
      <div class="plot ${bars.length > MAX_WIDE_BARS ? "narrow" : ""}" role="slider" tabindex="0"
        aria-labelledby="chart-title" aria-valuemin="0" aria-valuemax=${bars.length}
        aria-valuenow=${bars.indexOf(bar) + 1} aria-valuetext=${spoken(bar)}
        @keydown=${onKey} @click=${onTap}>
        <svg aria-hidden="true">
          ${bars.map(backdrop)} ${grid.map(gridLine)} ${bars.map(column)} ${bars.map(tick)}
        </svg>
      </div>
      <div class="row">
        <button class="back" aria-label="Earlier ${unit}" @click=${() => step(-1)}>
          ${icon("chevron-right")}
        </button>
        <button aria-label="Later ${unit}" @click=${() => step(1)}>${icon("chevron-right")}</button>
        <p class="quiet grow" ?hidden=${bar}>Tap a bar to list its sounds.</p>
        <button ?hidden=${!bar} @click=${leaving(() => chooseBar(null))}>All ${unit}s</button>
        <button ?hidden=${!bar || unit === "hour"}
          @click=${leaving(chooseShownTimes)}>Zoom in</button>
      </div>
    </section>
  `;
}
