// Step 1: a name, which the daemon checks as it is typed.
import { request } from "../common/api.js";
import { html, live } from "../common/html.js";
import { loadLabels, WARNING } from "../common/labels.js";
import { keepFresh } from "../common/router.js";
import { changeDraft, daemon, draft, goTo, redraw } from "./state.js";

// A pause in typing. Without it, "sound of rain" would be refused on the way.
const PAUSE_MS = 300;
let timer;
let suggestions = [];
// Why the typed name cannot be taught.
let problem = "";

// Resolves to whether the name can be taught, and is still the one in the box.
async function check() {
  clearTimeout(timer);
  const { typed } = draft;
  let sound = null;
  let refusal = "";
  try {
    sound = await request(`api/examples/name?${new URLSearchParams({ typed })}`);
  } catch (error) {
    refusal = error.message;
  }
  if (typed !== draft.typed || draft.step !== "name") return false;
  problem = refusal;
  changeDraft({ sound });
  return Boolean(sound);
}

function onInput(event) {
  problem = "";
  changeDraft({ typed: event.target.value, sound: null });
  clearTimeout(timer);
  if (draft.typed.trim()) timer = setTimeout(check, PAUSE_MS);
}

async function onSubmit(event) {
  event.preventDefault();
  if (await check()) goTo("examples");
}

// By rank, which messages/ranks.py takes from the name.
const RANK_WORDS = [
  "It will be a warning, since its name ends in “alarm”.",
  "You will be alerted to it, as to a visitor.",
  "It will be listed, with no alert. For an alert, put “bell” or “door” in its name.",
];

function aboutName() {
  if (problem) return html`<p class="trouble">${problem}</p>`;
  if (!draft.sound) return html`<p class="quiet">A new sound, or one that it often misses.</p>`;
  const { label, name, rank, is_built_in } = draft.sound;
  if (is_built_in) {
    return html`<p>It knows “${name}” already, and your examples will help it to find yours. To
      tell yours from all others, choose another name.</p>`;
  }
  const isTaught = daemon.training.groups.some((group) => group.label === label);
  const what = isTaught ? "has examples, to which you can add" : "is a new sound";
  return html`<p>“${name}” ${what}. ${RANK_WORDS[rank]}</p>`;
}

export function nameStep() {
  return html`
    <form class="stack" @submit=${onSubmit}>
      <div class="row name">
        <label class="grow">
          What is the sound called?
          <input .value=${live(draft.typed)} @input=${onInput} list="teach-suggestions"
            placeholder="Front door" maxlength="100" autocomplete="off"
            aria-describedby="about-name" aria-invalid=${Boolean(problem)}>
        </label>
        <button class="primary">Next</button>
      </div>
      <datalist id="teach-suggestions">
        ${suggestions.map(({ name }) => html`<option value=${name}></option>`)}
      </datalist>
      <div id="about-name" role="status">${aboutName()}</div>
    </form>
  `;
}

keepFresh("teach", ["settings"], async () => {
  suggestions = (await loadLabels()).filter(({ rank }) => rank !== WARNING);
  redraw();
});
