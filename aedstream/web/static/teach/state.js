// What the Teach view's parts share: the daemon's last answer, and this tab's draft.
import { request } from "../common/api.js";

// A tab's own, so that two people can teach two sounds. It outlasts a reload.
const STORAGE_KEY = "aedstream teach 1";
const changes = new EventTarget();

// sound is the one being taught, as api/examples/name describes it.
export const draft = { step: "name", typed: "", sound: null, source: "" };
Object.assign(draft, JSON.parse(sessionStorage.getItem(STORAGE_KEY)));
// training is api/training's answer, and null until the first. answeredAt is on performance.now().
export const daemon = { training: null, answeredAt: 0, hasFailed: false };

export function redraw() {
  changes.dispatchEvent(new Event("change"));
}

export function onChange(listener) {
  changes.addEventListener("change", listener);
}

export function changeDraft(changed) {
  Object.assign(draft, changed);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(draft));
  redraw();
}

// The button that was pressed goes with its step, so the focus moves to the new heading.
export function goTo(step, changed = {}) {
  changeDraft({ ...changed, step });
  document.querySelector("#guide-title").focus();
}

export async function loadTraining() {
  try {
    const training = await request("api/training");
    Object.assign(daemon, { training, answeredAt: performance.now(), hasFailed: false });
  } catch {
    daemon.hasFailed = true;
  }
  redraw();
}

// The examples of the sound that is being taught, with its result.
export function draftGroup() {
  const group = daemon.training.groups.find(({ label }) => label === draft.sound.label);
  return group ?? { ...draft.sound, examples: [], sources: [], result: null };
}

export function unlearnt({ examples, can_learn }) {
  return can_learn ? examples.filter(({ is_learnt }) => is_learnt === false) : [];
}
