// The changes that can leave a warning unheard, or a source with nothing to listen for.
import { confirmed } from "../common/dialogs.js";
import { WARNING } from "../common/labels.js";
import { say } from "../common/toast.js";
import { counted } from "../common/words.js";
import { ALL_OTHERS, allOthers, change, loaded, sounds } from "./choices.js";

export function namesOf(list) {
  return new Intl.ListFormat("en-GB").format(list.map(({ name }) => name));
}

function warningsAmong(turnedOff) {
  return turnedOff.filter(({ rank }) => rank === WARNING);
}

function consequence(warnings) {
  const { source } = loaded.settings;
  return `${namesOf(warnings)} will no longer be shown, recorded or sent to anyone from ${source}.`;
}

// The source may have gone while the question was open, and another have taken its place.
async function agreed(title, explanation, verb) {
  const { source } = loaded.settings;
  return (await confirmed(title, explanation, verb)) && loaded.settings.source === source;
}

async function mayTurnOff(sound) {
  if (sounds().filter(({ is_on }) => is_on).length === 1) {
    say("A source must listen for something. Turn another sound on first.");
    return false;
  }
  if (sound.rank !== WARNING) return true;
  return agreed("Turn off a warning?", consequence([sound]), "Turn off");
}

export async function turn(sound, isOn) {
  if (isOn || (await mayTurnOff(sound))) change({ labels: { [sound.label]: isOn } });
}

function isTurnedOffByReset(sound) {
  return sound.is_on && !sound.is_configured_on;
}

function takeBack(changed) {
  const nulls = (list) => Object.fromEntries(list.map(({ label }) => [label, null]));
  const switched = changed.filter(({ label }) => label !== ALL_OTHERS);
  change({ labels: nulls(switched), sensitivity: nulls(changed) });
}

export async function reset(sound) {
  if (!isTurnedOffByReset(sound) || (await mayTurnOff(sound))) takeBack([sound]);
}

export async function resetAll() {
  const changed = [allOthers(), ...sounds()].filter(({ isChanged }) => isChanged);
  if (!changed.length) {
    say("Nothing has been changed here.");
    return;
  }
  const warnings = warningsAmong(changed.filter(isTurnedOffByReset));
  const sentences = [
    `This takes back ${counted(changed.length, "change")} to ${loaded.settings.source}.`,
    warnings.length ? consequence(warnings) : "",
  ];
  if (await agreed("Reset all?", sentences.join(" "), "Reset")) takeBack(changed);
}
