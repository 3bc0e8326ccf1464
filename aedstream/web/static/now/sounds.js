// The warnings that stand, the sounds that are going on, and those of the last day.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { connection } from "../common/connection.js";
import { html, nothing, repeat } from "../common/html.js";
import { icon, soundIcon } from "../common/icons.js";
import { rankClass } from "../common/labels.js";
import { clock, counted, when } from "../common/words.js";
import { deafSources } from "./status.js";

const MAX_SPANS = 3;

function dismiss(warnings) {
  return request("api/warnings/dismiss", { ids: warnings.map(({ id }) => id) });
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
  const over = warnings.filter(({ state }) => state !== "sounding");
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

function recentRow(sound) {
  const [latest, ...earlier] = sound.times;
  const also = earlier.length ? ` · also ${earlier.map((time) => clock(time)).join(", ")}` : "";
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

function unheardNote(unheard) {
  if (!unheard.length) return nothing;
  const spans = unheard.slice(0, MAX_SPANS).map(([from, to]) => `${when(from)} to ${clock(to)}`);
  const nMore = unheard.length - spans.length;
  if (nMore) spans.push(`and ${counted(nMore, "other time")}`);
  return html`<p class="trouble">Sounds may have been missed: ${spans.join("; ")}.</p>`;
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
