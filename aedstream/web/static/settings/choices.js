// The daemon's settings, with the changes that are still on their way laid over them.
// Requests go one at a time, so no change overtakes another, and no old answer undoes one.
import { request } from "../common/api.js";
import { parametersOf } from "../common/router.js";
import { say } from "../common/toast.js";

export const ALL_OTHERS = "*";
// sources is as api/sources gives it, and settings as api/settings does for the one that is shown.
export const loaded = { sources: null, settings: null, failure: null };
// Oldest first. Only the first can have been sent.
const changes = [];
let lastRequest = Promise.resolve();
let redraw;

export function onChoicesChanged(listener) {
  redraw = listener;
}

function inTurn(work) {
  lastRequest = lastRequest.then(work);
  return lastRequest;
}

async function load() {
  try {
    const { sources } = await request("api/sources");
    const wanted = parametersOf("settings").get("source");
    const { name } = sources.find((source) => source.name === wanted) ?? sources[0];
    const settings = await request(`api/settings?${new URLSearchParams({ source: name })}`);
    Object.assign(loaded, { sources, settings, failure: null });
  } catch (error) {
    loaded.failure = error.message;
  }
  redraw();
}

export function refresh() {
  return inTurn(load);
}

async function sendFirst() {
  const [first] = changes;
  first.isSent = true;
  const { source, labels, sensitivity } = first;
  try {
    const settings = await request("api/settings", { source, labels, sensitivity });
    if (loaded.settings.source === source) loaded.settings = settings;
  } catch (error) {
    say(error.message);
  }
  changes.shift();
  redraw();
}

// labels and sensitivity are objects by label, in which null goes back to the settings file.
// Whatever is changed while one request is out goes together in the next.
export function change({ labels = {}, sensitivity = {} }) {
  const { source } = loaded.settings;
  const last = changes.at(-1);
  if (last && !last.isSent && last.source === source) {
    last.labels = { ...last.labels, ...labels };
    last.sensitivity = { ...last.sensitivity, ...sensitivity };
  } else {
    changes.push({ source, labels, sensitivity, isSent: false });
    inTurn(sendFirst);
  }
  redraw();
}

function withChanges(saved) {
  const sound = { ...saved };
  for (const { source, labels, sensitivity } of changes) {
    if (source !== loaded.settings.source) continue;
    if (Object.hasOwn(labels, sound.label)) {
      sound.is_on = labels[sound.label] ?? sound.is_configured_on;
    }
    if (Object.hasOwn(sensitivity, sound.label)) {
      sound.sensitivity = sensitivity[sound.label] ?? sound.configured_sensitivity;
    }
  }
  const isSwitched = sound.is_on !== sound.is_configured_on;
  return { ...sound, isChanged: isSwitched || sound.sensitivity !== sound.configured_sensitivity };
}

// Those of the source that is shown, in order of rank.
export function sounds() {
  return loaded.settings.labels.map(withChanges);
}

// It has the shape of a sound that cannot be turned off.
export function allOthers() {
  const title = { label: ALL_OTHERS, name: "All other sounds", has_sensitivity: true };
  return withChanges({ ...loaded.settings.others, ...title });
}
