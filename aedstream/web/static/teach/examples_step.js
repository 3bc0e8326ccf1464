// Step 2: record examples, or pick them, and hear them.
import { once } from "../common/buttons.js";
import { html } from "../common/html.js";
import { counted } from "../common/words.js";
import { exampleList } from "./example_list.js";
import { picker } from "./picker.js";
import { isRecording, recorder } from "./recorder.js";
import { draftGroup, goTo } from "./state.js";

export function examplesStep() {
  const group = draftGroup();
  const count = group.examples.length;
  return html`
    <p>
      One example is enough for a bell or a timer, which always sounds the same. A sound that
      varies needs about five, from different places.
    </p>
    ${recorder()}
    <div>
      <h3>${count ? counted(count, "example") : "No examples yet"}</h3>
      ${exampleList(group)}
      ${picker()}
    </div>
    <button class=${count ? "primary" : ""} ?disabled=${!count || isRecording()}
      @click=${once(() => goTo("train"))}>Next</button>
  `;
}
