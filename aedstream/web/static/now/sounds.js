// The warnings that stand, the sounds that are going on, and those of the last day.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { connection } from "../common/connection.js";
import { html, nothing, repeat } from "../common/html.js";
import { icon, soundIcon } from "../common/icons.js";
import { rankClass } from "../common/labels.js";
import { clock, counted, when } from "../common/words.js";
import { hush } from "./alerts.js";
import { deafSources } from "./status.js";

const MAX_SPANS = 3;
const MAX_SPELLS = 8;
const MINUTE_S = 60;

async function dismiss(warnings) {
  const ids = warnings.map(({ id }) => id);
  hush(ids); // even if the daemon is out of reach
  await request("api/warnings/dismiss", { ids });
  // The button is about to go, and the keyboard must not lose its place with it.
  document.querySelector("#view-now h1").focus({ preventScroll: true });
}

function warningState({ state, changed }) {
  if (state === "ended") return `Not heard since ${when(changed)}`;
  if (state === "cut_off") return "The audio broke off, so it may have gone on";
  return connection.isConnected ? "Sounding now" : "It was sounding when the connection was lost";
}

function warningCard(warning) {
  const button = html`
    <button aria-label="Dismiss ${warning.name} in ${warning.source}"
      @click=${once(() => dismiss([warning]))}>Dismiss</button>
  `;
  return html`
    <li class="sound alarming ${warning.state}">
      ${soundIcon(warning)}
      <div class="grow">
        <h2>${warning.name}</h2>
        <p>${warning.source} · ${when(warning.began)}</p>
      </div>
      <p class="row outcome">
        <strong class="grow">${warningState(warning)}</strong>
        ${warning.is_dismissed ? "Dismissed" : button}
      </p>
    </li>
  `;
}

export function warningList(warnings) {
  if (!warnings.length) return nothing;
  const over = warnings.filter(({ state }) => state === "ended");
  const dismissAll = html`
    <button @click=${once(() => dismiss(over))}>
      Dismiss the ${over.length} that have stopped
    </button>
  `;
  return html`
    <ul id="warnings" class="stack" aria-label="Warnings">
      ${repeat(warnings, ({ id }) => id, warningCard)}
    </ul>
    ${over.length > 1 ? dismissAll : nothing}
  `;
}

// Only a daemon that can hear may say that there is nothing to hear.
function nothingSounding(hasWarning) {
  if (!connection.isConnected) return ["mic-off", "Not connected"];
  const nDeaf = deafSources().length;
  if (nDeaf === connection.now.sources.length) return ["mic-off", "Nothing can be heard"];
  if (nDeaf) return ["mic-off", "Some sounds cannot be heard"];
  return hasWarning ? ["ear", "No other sound now"] : ["circle-check", "No sound now"];
}

function soundCard(sound) {
  return html`
    <li class="sound ${rankClass(sound)}">
      ${soundIcon(sound)}
      <div class="grow">
        <h2>${sound.name}</h2>
        <p>${sound.source} · ${when(sound.began)}</p>
      </div>
    </li>
  `;
}

export function soundList({ sounds, warnings }) {
  if (connection.isConnected && sounds.length) {
    const cards = sounds.map(soundCard);
    return html`<ul id="sounds" class="card" aria-label="Sounding now">${cards}</ul>`;
  }
  const [iconName, words] = nothingSounding(warnings.length > 0);
  return html`<p id="sounds" class="card empty">${icon(iconName)}${words}</p>`;
}

// The first few of a list, and how many more there are.
function firstOf(texts, most) {
  const nMore = texts.length - most;
  return nMore > 0 ? [...texts.slice(0, most), `and ${counted(nMore, "earlier time")}`] : texts;
}

function recentRow(sound) {
  const [latest, ...spells] = sound.times;
  const earlier = spells.filter((time) => latest - time >= MINUTE_S).map((time) => clock(time));
  const also = earlier.length ? ` · also ${firstOf(earlier, MAX_SPELLS).join(", ")}` : "";
  return html`
    <li class=${rankClass(sound)}>
      ${soundIcon(sound)}
      <div class="grow">
        <p class="row"><strong class="grow">${sound.name}</strong><time>${when(latest)}</time></p>
        <p class="quiet">${sound.source}${also}</p>
      </div>
    </li>
  `;
}

// A restart leaves every source unheard for the same minutes, and those share a line.
function unheardNote(unheard) {
  if (!unheard.length) return nothing;
  const sourcesBySpan = new Map();
  for (const { source, began, ended } of unheard) {
    const span = `${when(began)} to ${when(ended)}`;
    sourcesBySpan.set(span, [...(sourcesBySpan.get(span) ?? []), source]);
  }
  const spans = [...sourcesBySpan].map(([span, sources]) => `${span} in ${sources.join(", ")}`);
  const listed = firstOf(spans, MAX_SPANS).join("; ");
  return html`<p class="trouble">Sounds may have been missed: ${listed}.</p>`;
}

// recent is null until it has been read.
export function recentList(recent, unheard, hasStore) {
  const none = hasStore ? "No sound has been recorded." : "No sound since aedstream started.";
  return html`
    <section id="recent" class="card" aria-labelledby="recent-title">
      <h2 id="recent-title">The last 24 hours</h2>
      ${unheardNote(unheard)}
      ${recent?.length === 0 ? html`<p class="quiet">${none}</p>` : nothing}
      <ul class="rows">${recent?.map(recentRow)}</ul>
    </section>
  `;
}
