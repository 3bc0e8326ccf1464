// Step 3: train, and read the result.
import { once } from "../common/buttons.js";
import { html } from "../common/html.js";
import { icon } from "../common/icons.js";
import { counted } from "../common/words.js";
import { daemon, draftGroup, goTo } from "./state.js";
import { failure, progress, resultOf, train } from "./training.js";

function invitation({ examples }) {
  if (!examples.length) return html`<p>It has no examples to learn from yet.</p>`;
  return html`
    ${failure()}
    <p>
      It will learn from your ${counted(examples.length, "example")}, and from all your other
      corrections. That takes from seconds to a few minutes, and you can undo it.
    </p>
  `;
}

function success(group) {
  return html`
    <p class="row good">${icon("circle-check")}<strong>The new model is listening.</strong></p>
    ${resultOf(group)}
  `;
}

// What the step says, the words on its button, and what that does.
function stateOf(group) {
  const { examples } = group;
  if (daemon.training.running) return [progress(), "Training…", () => {}];
  if (!examples.length) return [invitation(group), "Record one", () => goTo("examples")];
  if (examples.every(({ is_learnt }) => is_learnt)) {
    return [success(group), "Try it", () => goTo("try")];
  }
  return [invitation(group), "Train", train];
}

// It has one button throughout, so that the focus stays.
export function trainStep() {
  const [content, words, act] = stateOf(draftGroup());
  return html`
    <div class="stack training" role="status">${content}</div>
    <button class=${daemon.training.running ? "waiting" : "primary"} @click=${once(act)}>
      ${words}
    </button>
  `;
}
