// The choices of time, label and source.
import { html, live, nothing, repeat } from "../common/html.js";
import { describeLabel } from "../common/labels.js";
import { choices, RANGES } from "./choices.js";
import { choose, knownLabels, shownBars, state } from "./state.js";
import { fieldValue, inIsoForm } from "./times.js";

// Other times start as the times that are shown, so it also opens a bar into smaller ones.
export function chooseShownTimes() {
  if (!state.overview) return choose({ range: "custom", bar: "" });
  const bars = shownBars();
  const [since, until] = [bars[0].began, bars.at(-1).ended].map(inIsoForm);
  return choose({ range: "custom", since, until, bar: "" });
}

function rangeButton([range, name]) {
  const chooseNamed = () => choose({ range, since: "", until: "", bar: "" });
  return html`
    <button aria-pressed=${range === choices().range}
      @click=${range === "custom" ? chooseShownTimes : chooseNamed}>${name}</button>
  `;
}

function timeField(title, key) {
  return html`
    <label>
      ${title}
      <input type="datetime-local" .value=${live(fieldValue(choices()[key]))}
        @input=${({ target }) => choose({ [key]: target.value, bar: "" })}>
    </label>
  `;
}

// names has a name for each value.
function menu(title, key, names) {
  const option = ([value, name]) => html`
    <option value=${value} .selected=${live(value === choices()[key])}>${name}</option>
  `;
  return html`
    <select aria-label=${title} @change=${({ target }) => choose({ [key]: target.value })}>
      ${repeat(names, ([value]) => value, option)}
    </select>
  `;
}

function labelNames() {
  const { label } = choices();
  const named = knownLabels().map((each) => [each.label, each.name]);
  const names = new Map([["", "All sounds"], ...named]);
  if (!names.has(label)) names.set(label, describeLabel(label).name);
  return [...names];
}

function sourceNames() {
  const sources = new Set(["", ...(state.overview?.sources ?? []), choices().source]);
  return [...sources].map((source) => [source, source || "All sources"]);
}

export function controls() {
  const times = html`
    <div class="times">${timeField("From", "since")} ${timeField("Until", "until")}</div>
  `;
  return html`
    <div class="ranges" role="group" aria-label="Time">${[...RANGES].map(rangeButton)}</div>
    ${choices().range === "custom" ? times : nothing}
    <div class="menus">
      ${menu("Sound", "label", labelNames())} ${menu("Source", "source", sourceNames())}
    </div>
  `;
}
