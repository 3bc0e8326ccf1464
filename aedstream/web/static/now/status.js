// The strip above every view: whether to trust the silence, and any warning.
import { connection, onUpdate } from "../common/connection.js";
import { html, nothing, render } from "../common/html.js";
import { icon, soundIcon } from "../common/icons.js";
import { ATTENTION, EVERYDAY } from "../common/labels.js";
import { isShown, onNavigation } from "../common/router.js";
import { when } from "../common/words.js";

// More would push the view off a phone. The Now view lists every source.
const MAX_TROUBLES = 3;

// Each takes the time at which the state began.
const STATE_WORDS = {
  listening: () => "listening",
  starting: () => "starting",
  unknown: () => "not answering",
  lost: (since) => `no audio since ${when(since)}`,
  silent: (since) => `silent since ${when(since)}, so it may be muted`,
  ended: (since) => `stopped at ${when(since)}`,
};

export function stateInWords({ state, since }) {
  return connection.isConnected ? STATE_WORDS[state](since) : "not known";
}

export function deafSources() {
  return connection.now.sources.filter(({ state }) => state !== "listening");
}

function troubles() {
  if (!connection.isConnected) {
    return connection.hasFailed ? ["Not connected. Sounds are not being shown."] : [];
  }
  return [
    ...deafSources().map((source) => `${source.name}: ${stateInWords(source)}`),
    ...connection.now.failing_outputs.map((name) => `The output "${name}" is failing`),
  ];
}

function warningLink(warnings) {
  if (!warnings.length || isShown("now")) return nothing;
  const [first] = warnings;
  const more = warnings.length > 1 ? `, and ${warnings.length - 1} more` : "";
  return html`
    <a class="strip alarming" href="#now">
      ${soundIcon(first)}${first.name} in ${first.source}, ${when(first.began)}${more}
    </a>
  `;
}

function troubleStrip(lines) {
  const shown = lines.slice(0, MAX_TROUBLES);
  if (lines.length > shown.length) shown.push(`and ${lines.length - shown.length} more`);
  return html`
    <div class="strip trouble">
      ${icon("mic-off")}
      <ul>${shown.map((line) => html`<li>${line}</li>`)}</ul>
    </div>
  `;
}

// Where the Now view's own list is hidden, or may be pushed off the screen by warnings.
function visitorStrip() {
  if (!connection.isConnected) return null;
  const { sounds, warnings } = connection.now;
  const visitor = sounds.find(({ rank }) => rank === ATTENTION);
  if (!visitor || (isShown("now") && !warnings.length)) return null;
  return html`<p class="strip visitor">${soundIcon(visitor)}${visitor.name} in ${visitor.source}</p>`;
}

// A visitor takes the place of "Listening", so that the view below does not move.
function healthStrip(lines) {
  if (lines.length) return html`${troubleStrip(lines)}${visitorStrip()}`;
  if (!connection.isConnected) return html`<p class="strip quiet">Connecting</p>`;
  return visitorStrip() ?? html`<p class="strip good">${icon("mic")}Listening</p>`;
}

function setText(node, property, text) {
  // A screen reader speaks whenever it is set.
  if (node[property] !== text) node[property] = text;
}

function draw() {
  const lines = troubles();
  const warnings = connection.now?.warnings ?? [];
  const strips = html`${warningLink(warnings)}<div role="status">${healthStrip(lines)}</div>`;
  render(strips, document.querySelector("#status"));

  const sounds = connection.isConnected ? connection.now.sounds : [];
  const urgent = [...warnings, ...sounds.filter((sound) => sound.rank < EVERYDAY)];
  const news = urgent.map(({ name, source }) => `${name} in ${source}`);
  setText(document.querySelector("#announcement"), "textContent", [...new Set(news)].join(". "));
  const [headline] = [...news, ...lines];
  setText(document, "title", headline ? `⚠ ${headline}` : "aedstream");
}

onUpdate("now", draw);
onNavigation(draw);
