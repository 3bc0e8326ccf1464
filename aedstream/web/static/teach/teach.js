// The Teach view: a guide to teaching one sound, and all that has been taught.
import { renderSteadily } from "../common/buttons.js";
import { connection, onUpdate } from "../common/connection.js";
import { html, nothing } from "../common/html.js";
import { needsStore } from "../common/no_store.js";
import { containerOf, isShown, keepFresh, onNavigation } from "../common/router.js";
import { discoverSection } from "./discover.js";
import { guide } from "./guide.js";
import { daemon, loadTraining, onChange } from "./state.js";
import { taughtCard } from "./taught.js";
import { tuneSection } from "./tune.js";

function content() {
  if (!connection.now) return nothing;
  if (!connection.now.has_store) return needsStore("to teach it sounds");
  const failure = html`<p class="trouble">What has been taught cannot be read just now.</p>`;
  if (!daemon.training) return daemon.hasFailed ? failure : nothing;
  return html`
    <div class="stack">${daemon.hasFailed ? failure : nothing}${guide()}${taughtCard()}</div>
    <div class="stack">${tuneSection}${discoverSection}</div>
  `;
}

function draw() {
  if (!isShown("teach")) return;
  renderSteadily(html`<h1 class="unseen">Teach</h1>${content()}`, containerOf("teach"));
}

onChange(draw);
onNavigation(draw);
onUpdate("now", draw);
keepFresh("teach", ["training", "settings"], async () => {
  if (connection.now.has_store) await loadTraining();
});
