// The alert at the top of the page: what is sounding, and any reason not to trust its silence.
// Throughout, cards maps each source's name to its SourceCard.
import { find } from "./common.js";

// A sound is still shown for this long after it ends.
const ALERT_MS = 4000;
// After this long without an update, the daemon counts as gone.
const SILENCE_MS = 4000;
// A sound that was cut off may go on. The slowest takes this long to be found again.
const DOUBT_MS = 16000;

// When each sound was last open, by the name that is shown for it.
const soundedAt = new Map();
// The sounds that were cut off, by keyOf, as { source, label, reason, time }.
const cutOff = new Map();
let lastUpdateAt = 0;
let lastSound = "";

function keyOf(source, label) {
  return JSON.stringify([source, label]);
}

function noteCutOff({ source, label, reason }, time) {
  cutOff.set(keyOf(source, label), { source, label, reason, time });
}

export function noteUpdate() {
  lastUpdateAt = Date.now();
}

export function noteEvent(event) {
  const wasCutOff = event.reason != null && event.reason !== "offset";
  if (wasCutOff) noteCutOff(event, Date.now());
  else cutOff.delete(keyOf(event.source, event.label));
}

// The daemon repeats a doubt for as long as it has it, so each lasts for only SILENCE_MS.
export function noteDoubt(doubt) {
  noteCutOff(doubt, Date.now() - DOUBT_MS + SILENCE_MS);
}

export function noteDisconnection(cards) {
  lastUpdateAt = 0;
  for (const card of cards.values()) {
    for (const { label } of card.openEvents()) {
      noteCutOff({ source: card.name, label, reason: "disconnected" }, Date.now());
    }
  }
}

function soundName(cards, source, label) {
  const words = label.replaceAll("_", " ");
  return cards.size > 1 ? `${words} (${source})` : words;
}

function updateSounds(cards, isConnected, now) {
  if (isConnected) {
    for (const card of cards.values()) {
      for (const { label } of card.openEvents()) {
        soundedAt.set(soundName(cards, card.name, label), now);
      }
    }
  }
  for (const [name, time] of soundedAt) {
    if (now - time > ALERT_MS) soundedAt.delete(name);
  }
}

// A doubt ends when the sound is found again, or after DOUBT_MS in which it could have been.
function updateCutOff(cards, isConnected, now) {
  for (const [key, cut] of cutOff) {
    const card = cards.get(cut.source);
    const state = card?.state ?? "listening";
    const hasAudio = isConnected && (state === "listening" || state === "silent");
    if (!hasAudio) cut.time = now;
    const isOpen = isConnected && card?.openEvents().some(({ label }) => label === cut.label);
    if (isOpen || now - cut.time > DOUBT_MS) cutOff.delete(key);
  }
}

function describeTrouble(cards, isConnected) {
  if (!isConnected) return "Not connected: nothing is being shown";
  const troubles = [];
  for (const { name, state } of cards.values()) {
    if (state === "ended") troubles.push(`${name} has ended`);
    else if (state !== "listening") troubles.push(`${name} is ${state ?? "starting"}`);
  }
  for (const { source, label, reason } of cutOff.values()) {
    troubles.push(`${soundName(cards, source, label)} was cut off (${reason})`);
  }
  return troubles.join(", ");
}

export function showAlert(cards) {
  const now = Date.now();
  const isConnected = now - lastUpdateAt < SILENCE_MS;
  updateSounds(cards, isConnected, now);
  updateCutOff(cards, isConnected, now);
  if (!isConnected) {
    for (const card of cards.values()) card.showState("unknown");
  }

  const sounds = [...soundedAt.keys()].reverse().join(", ");
  const trouble = describeTrouble(cards, isConnected);
  const warning = [sounds, trouble].filter(Boolean).join("; ");
  if (sounds) lastSound = `. Last: ${sounds}, at ${new Date().toLocaleTimeString()}`;
  const text = warning || `Listening${lastSound}`;
  // A screen reader speaks whenever it is set.
  if (find("#alert").textContent !== text) find("#alert").textContent = text;
  document.title = warning ? `⚠ ${warning}` : "aedstream";
  document.body.classList.toggle("alerting", Boolean(sounds));
  document.body.classList.toggle("deaf", Boolean(trouble));
}
