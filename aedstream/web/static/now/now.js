// The Now view: is anything wrong, and what did I miss?
import { request } from "../common/api.js";
import { renderSteadily } from "../common/buttons.js";
import { connection, onUpdate } from "../common/connection.js";
import { html, nothing } from "../common/html.js";
import { loadLabels } from "../common/labels.js";
import { containerOf, keepFresh } from "../common/router.js";
import { alertSettings } from "./alerts.js";
import { nearMissList } from "./near_misses.js";
import { recentList, soundList, warningList } from "./sounds.js";
import { sourceList } from "./sources.js";

const DAY_S = 24 * 3600;
let recent = null;
let unheard = [];
let drawnState = "";

// The lists are read again only when something happens, so they are aged here.
function isRecent(timeS) {
  return timeS > Date.now() / 1000 - DAY_S;
}

function lastDayOf(sounds) {
  const aged = sounds.map((sound) => ({ ...sound, times: sound.times.filter(isRecent) }));
  return aged.filter(({ times }) => times.length);
}

function draw() {
  const { now } = connection;
  if (!now) return;
  const lastUnheard = unheard.filter(({ ended }) => isRecent(ended));
  const view = html`
    <h1 class="unseen" tabindex="-1">Now</h1>
    <div class="stack">
      ${warningList(now.warnings)}
      ${soundList(now)}
      ${recentList(recent && lastDayOf(recent), lastUnheard, now.has_store)}
    </div>
    <div class="stack">
      ${sourceList(now.sources)}
      ${now.has_store ? nearMissList(now.near_misses) : nothing}
      ${alertSettings}
    </div>
  `;
  renderSteadily(view, containerOf("now"));
}

// Most updates only say that all is as it was.
function drawIfChanged() {
  const state = JSON.stringify([connection, new Date().getMinutes()]);
  if (state !== drawnState) draw();
  drawnState = state;
}

onUpdate("now", drawIfChanged);
keepFresh("now", ["settings"], loadLabels);
keepFresh("now", ["listening"], async () => {
  ({ unheard } = await request("api/unheard"));
  draw();
});
keepFresh("now", ["history"], async () => {
  ({ recent } = await request("api/recent"));
  draw();
});
