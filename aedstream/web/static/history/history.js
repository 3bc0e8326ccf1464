// The History view: what was heard, and when?
import { once, renderSteadily } from "../common/buttons.js";
import { connection } from "../common/connection.js";
import { html, nothing } from "../common/html.js";
import { needsStore } from "../common/no_store.js";
import { containerOf, isShown, keepFresh, onNavigation } from "../common/router.js";
import { actions } from "./actions.js";
import { chart } from "./chart.js";
import { choices } from "./choices.js";
import { controls } from "./controls.js";
import { soundList } from "./sounds.js";
import { choose, onChange, outdate, state, update } from "./state.js";

let drawnChoices = "";

function trouble() {
  const outcome = state.overview ? "This may be out of date." : "The history cannot be shown.";
  return html`
    <div class="trouble row" role="alert">
      <p class="grow">${outcome} ${state.error}</p>
      <button @click=${once(() => choose({}))}>Try again</button>
    </div>
  `;
}

function content() {
  if (connection.now?.has_store === false) return needsStore("to keep a history");
  const { overview, error, isOutdated } = state;
  const waiting = error ? nothing : html`<p class="card quiet">Waiting for aedstream…</p>`;
  return html`
    <div class="stack">
      ${controls()}
      <div aria-busy=${isOutdated}>${overview ? chart() : nothing}</div>
    </div>
    <div class="stack">
      ${error ? trouble() : nothing}
      <div aria-busy=${isOutdated}>${overview ? soundList() : waiting}</div>
      ${overview ? actions() : nothing}
    </div>
  `;
}

function draw() {
  drawnChoices = JSON.stringify(choices());
  renderSteadily(html`<h1 class="unseen">History</h1>${content()}`, containerOf("history"));
}

onChange(draw);
// No finger is on a row yet, so each visit starts with what is new.
onNavigation(() => {
  if (!isShown("history")) return;
  outdate({ keepPages: JSON.stringify(choices()) === drawnChoices });
  draw();
  // keepFresh would wait for the daemon, and say nothing meanwhile.
  if (connection.hasFailed && !connection.isConnected) update();
});
keepFresh("history", ["history"], () => (connection.now.has_store ? update() : draw()));
