// All that has been taught and corrected, with Retrain and Undo.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { confirmed } from "../common/dialogs.js";
import { html, nothing, repeat } from "../common/html.js";
import { icon, soundIcon } from "../common/icons.js";
import { say } from "../common/toast.js";
import { counted, when } from "../common/words.js";
import { exampleList } from "./example_list.js";
import { isRecording } from "./recorder.js";
import { changeDraft, daemon, draft, goTo, redraw, unlearnt } from "./state.js";
import { failure, progress, resultOf, train } from "./training.js";

// The labels whose rows are open. Only those list their examples, which may be many.
const opened = new Set();

async function undo() {
  // This is the model that the question is about, whatever happens while it is open.
  const { model } = daemon.training;
  const explanation = "It goes back to the model before. Your examples are kept.";
  if (!(await confirmed("Undo the last training?", explanation, "Undo"))) return;
  const { was_undone } = await request("api/training/undo", { model });
  say(was_undone ? "The training was undone." : "The model had changed, so nothing was undone.");
}

async function deleteLabel({ label, name }) {
  const explanation =
    "Its examples are deleted for good, and it is no longer listened for. The times when it was" +
    " heard stay in History.";
  if (!(await confirmed(`Delete “${name}”?`, explanation, "Delete"))) return;
  const { notes = [] } = await request("api/labels/delete", { label });
  if (draft.sound?.label === label) changeDraft({ step: "name", typed: "", sound: null });
  say([`“${name}” was deleted.`, ...notes].join(" "));
}

function addExamples({ label, name, rank, kind }) {
  goTo("examples", { typed: name, sound: { label, name, rank, is_built_in: kind === "built_in" } });
}

function noteOn(group) {
  if (!group.examples.length) return "Forgotten when you next train";
  if (!group.can_learn) return "Nothing can be learnt from these";
  const count = unlearnt(group).length;
  if (count === group.examples.length) return "Not learnt yet";
  return count ? `${count} not learnt yet` : "";
}

function groupContent(group) {
  const canAdd = group.kind === "own" || (group.kind === "built_in" && group.can_learn);
  const add = html`
    <button ?disabled=${isRecording()} @click=${once(() => addExamples(group))}>
      ${icon("plus")}Add examples
    </button>
  `;
  const remove = html`
    <button ?disabled=${isRecording()} @click=${once(() => deleteLabel(group))}>
      ${icon("trash-2")}Delete this sound
    </button>
  `;
  return html`
    <div class="stack">
      ${resultOf(group)}
      ${exampleList(group)}
      <div class="row">${canAdd ? add : nothing}${group.kind === "own" ? remove : nothing}</div>
    </div>
  `;
}

function groupRow(group) {
  function onToggle(event) {
    if (event.target.open) opened.add(group.label);
    else opened.delete(group.label);
    redraw();
  }
  const isOpen = opened.has(group.label);
  return html`
    <li>
      <details .open=${isOpen} @toggle=${onToggle}>
        <summary>
          ${group.kind === "mistake" ? icon("x") : soundIcon(group)}
          <span class="grow">
            <strong>${group.name}:</strong> ${counted(group.examples.length, "example")}<br>
            <small class="quiet">${noteOn(group)}</small>
          </span>
        </summary>
        ${isOpen ? groupContent(group) : nothing}
      </details>
    </li>
  `;
}

// What a retraining would change, in sentences.
function reasonsToTrain({ groups, n_deleted }) {
  const reasons = [];
  const count = groups.flatMap(unlearnt).length;
  if (count) reasons.push(`It has not yet learnt from ${counted(count, "example")}.`);
  if (n_deleted) {
    reasons.push(`It may remember ${counted(n_deleted, "deleted example")} until you retrain.`);
  }
  if (groups.some(({ examples }) => examples.some(({ is_learnt }) => is_learnt === null))) {
    reasons.push("Retrain to be sure that it has learnt from every example.");
  }
  return reasons;
}

function summary(training) {
  // The guide's third step shows the same.
  if (training.running) return draft.step === "train" ? nothing : progress();
  const sentences = reasonsToTrain(training);
  if (training.trained) sentences.unshift(`Last trained: ${when(training.trained)}.`);
  if (!training.groups.length && !sentences.length) {
    sentences.push("Nothing yet. The sounds that you teach, and mark in History, appear here.");
  }
  return html`
    ${failure()}
    ${training.notice ? html`<p class="trouble">${training.notice}</p>` : nothing}
    <p class="quiet">${sentences.join(" ")}</p>
  `;
}

export function taughtCard() {
  const { training } = daemon;
  const { groups, running, can_undo } = training;
  const isDue = !running && reasonsToTrain(training).length > 0;
  return html`
    <section id="taught" class="card stack" aria-labelledby="taught-title">
      <h2 id="taught-title">What you have taught it</h2>
      <div id="training-state" class="stack" role="status">${summary(training)}</div>
      <div class="pair" ?hidden=${!groups.length && !can_undo}>
        <button class=${running ? "waiting" : isDue ? "primary" : ""} @click=${once(train)}>
          ${running ? "Training…" : "Retrain"}
        </button>
        <button ?disabled=${running || !can_undo} @click=${once(undo)}>
          ${icon("undo-2")}Undo
        </button>
      </div>
      <ul class="rows" ?hidden=${!groups.length}>
        ${repeat(groups, ({ label }) => label, groupRow)}
      </ul>
    </section>
  `;
}
