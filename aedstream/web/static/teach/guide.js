// The four steps of teaching one sound.
import { html } from "../common/html.js";
import { examplesStep } from "./examples_step.js";
import { nameStep } from "./name_step.js";
import { isRecording } from "./recorder.js";
import { draft, goTo } from "./state.js";
import { trainStep } from "./train_step.js";
import { tryStep } from "./try_step.js";

// heading takes the sound's name.
const STEPS = [
  { id: "name", title: "Name", heading: () => "Teach it a sound", content: nameStep },
  { id: "examples", title: "Record", heading: (name) => `Record “${name}”`, content: examplesStep },
  { id: "train", title: "Train", heading: (name) => `Train it on “${name}”`, content: trainStep },
  { id: "try", title: "Try it", heading: (name) => `Try “${name}”`, content: tryStep },
];

function stepButton({ id, title }, index) {
  const isCurrent = id === draft.step;
  return html`
    <li>
      <button aria-current=${isCurrent ? "step" : "false"} aria-label="Step ${index + 1}: ${title}"
        ?disabled=${!isCurrent && (!draft.sound || isRecording())} @click=${() => goTo(id)}>
        <span class="number">${index + 1}</span>${title}
      </button>
    </li>
  `;
}

export function guide() {
  const step = STEPS.find(({ id }) => id === draft.step);
  return html`
    <section id="guide" class="card stack" aria-labelledby="guide-title">
      <ol class="steps" aria-label="Steps">${STEPS.map(stepButton)}</ol>
      <h2 id="guide-title" tabindex="-1">${step.heading(draft.sound?.name)}</h2>
      ${step.content()}
    </section>
  `;
}
