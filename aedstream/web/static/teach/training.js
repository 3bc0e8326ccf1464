// Training, as the guide and the list both show it: starting it, its progress and its result.
import { request } from "../common/api.js";
import { connection } from "../common/connection.js";
import { html, nothing } from "../common/html.js";
import { daemon } from "./state.js";

const STAGES = new Map([
  ["reading", "Reading your examples"],
  ["learning", "Learning, which takes longest"],
  ["checking", "Checking what it learnt"],
  ["switching", "Switching to the new model"],
]);

// It names the model that this tab knows, so a late second press starts nothing.
export function train() {
  return request("api/training", { model: daemon.training.model });
}

export function progress() {
  if (!connection.isConnected) {
    return html`<p class="trouble">It was training when the connection was lost.</p>`;
  }
  const { stage, elapsed_s } = daemon.training;
  const number = [...STAGES.keys()].indexOf(stage) + 1;
  const elapsedS = Math.round(elapsed_s + (performance.now() - daemon.answeredAt) / 1000);
  return html`
    <p><strong>Training.</strong> ${STAGES.get(stage)}.</p>
    <progress max=${STAGES.size + 1} .value=${number} aria-label="Training"></progress>
    <p class="quiet" aria-live="off">${elapsedS} s so far. It keeps listening meanwhile.</p>
  `;
}

export function failure() {
  const { error } = daemon.training;
  return error ? html`<p class="trouble">Training did not finish. ${error}</p>` : nothing;
}

export function resultOf({ result }) {
  if (!result) return nothing;
  const advice = html`<p class="advice">${result.advice.join(" ")}</p>`;
  return html`
    <ul class="findings">${result.findings.map((sentence) => html`<li>${sentence}</li>`)}</ul>
    ${result.advice.length ? advice : nothing}
  `;
}
