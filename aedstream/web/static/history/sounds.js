// One row for each kind of sound, however often it came, with warnings first. A row opens.
import { once } from "../common/buttons.js";
import { html, live, nothing, repeat } from "../common/html.js";
import { icon, soundIcon } from "../common/icons.js";
import { rankClass } from "../common/labels.js";
import { counted, when } from "../common/words.js";
import { choices } from "./choices.js";
import { eventList } from "./events.js";
import { choose, closeList, openList, shownBars, state } from "./state.js";
import { listenedWords, longDuration, spanName, sumOf, unheardShare } from "./times.js";

// A row that a mark has emptied stays, and one that a mark has made comes last.
function summedSounds(bars) {
  const sums = new Map();
  for (const sound of bars.flatMap((bar) => bar.sounds)) {
    const { count = 0, seconds = 0 } = sums.get(sound.label) ?? {};
    const sum = { count: count + sound.count, seconds: seconds + sound.seconds };
    sums.set(sound.label, { ...sound, ...sum });
  }
  const ranked = [...sums.values()].sort((a, b) => a.rank - b.rank || b.latest - a.latest);
  for (const sound of ranked) state.order.set(sound.label, sound);
  return [...state.order.values()].map((sound) => sums.get(sound.label) ?? { ...sound, count: 0 });
}

// filter is what its events are asked for with.
function foldedRow({ key, filter, kind, picture, name, remark, count }) {
  const list = state.lists.get(key);
  const onToggle = ({ target }) => (target.open ? openList(key, filter) : closeList(key));
  return html`
    <li>
      <details .open=${live(Boolean(list))} @toggle=${onToggle}>
        <summary class=${kind}>
          ${picture}
          <span class="grow"><strong>${name}</strong><span class="quiet">${remark}</span></span>
          <span class="times-heard">${count.toLocaleString()}</span>
        </summary>
        ${list ? eventList(list) : nothing}
      </details>
    </li>
  `;
}

function soundRow(sound) {
  const { label, name, count, seconds, latest } = sound;
  const remarks = [
    "None left",
    `${when(latest)} · ${longDuration(seconds)}`,
    `Last ${when(latest)} · ${longDuration(seconds)} in all`,
  ];
  return {
    key: `label ${label}`,
    filter: { label },
    kind: rankClass(sound),
    picture: soundIcon(sound),
    name,
    remark: remarks[Math.min(count, 2)],
    count,
  };
}

function rowsOf(bars, count) {
  const rows = summedSounds(bars).map(soundRow);
  if (rows.length > 1) {
    const words = { name: "All of these together", remark: "Newest first" };
    rows.push({ key: "all", filter: {}, kind: "other", picture: icon("history"), count, ...words });
  }
  const nWrong = sumOf(bars, (bar) => bar.n_wrong);
  if (nWrong || state.lists.has("wrong")) {
    const words = { name: "Marked wrong", remark: "Not counted, charted or exported" };
    const filter = { wrong: true };
    rows.push({ key: "wrong", filter, kind: "other", picture: icon("x"), count: nWrong, ...words });
  }
  return rows;
}

// Only time that was listened to can be called quiet.
function hasDeletions(bars) {
  return bars.some((bar) => bar.has_deletions);
}

function whyEmpty(bars) {
  if (state.nNew) return "There are new sounds to show.";
  if (!bars[0].elapsed_s) return "Nothing yet.";
  if (!bars.some((bar) => bar.listened_s)) {
    const what = choices().label ? "this sound" : "this time";
    return `There is no record of listening for ${what}, so it may not have been quiet.`;
  }
  if (hasDeletions(bars)) return "No sound is left.";
  if (unheardShare(bars)) return "Nothing was detected in the part that was listened to.";
  return "Nothing was detected.";
}

export function soundList() {
  const bars = shownBars();
  const count = sumOf(bars, (bar) => bar.count);
  const rows = rowsOf(bars, count);
  const elsewhere = choices().range === "all" ? "" : "Choose All to look further back.";
  const isKnown = count || bars.some((bar) => bar.listened_s);
  return html`
    <section class="card found" aria-labelledby="found-title">
      <div class="row">
        <h2 id="found-title" class="grow">${isKnown ? counted(count, "sound") : "No record"}</h2>
        <button class="news ${state.nNew ? "primary" : ""}" @click=${once(() => choose({}))}>
          ${state.nNew ? `${state.nNew.toLocaleString()} new` : "Refresh"}
        </button>
      </div>
      <p class="span">${spanName(bars[0].began, bars.at(-1).ended)}</p>
      <p class="quiet listened">${listenedWords(bars)}</p>
      ${hasDeletions(bars) ? html`<p class="quiet">Some of this has been deleted.</p>` : nothing}
      ${rows.length ? nothing : html`<p class="none">${whyEmpty(bars)} ${elsewhere}</p>`}
      <ul class="kinds">${repeat(rows, ({ key }) => key, foldedRow)}</ul>
    </section>
  `;
}
