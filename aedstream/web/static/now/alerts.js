// Getting someone's attention on this device: a flash, vibration, and a screen that stays on.
import { connection, onUpdate } from "../common/connection.js";
import { html, render } from "../common/html.js";
import { ATTENTION } from "../common/labels.js";

// Each lasts under the second between one update and the next.
const WARNING_PATTERN_MS = [600];
const VISITOR_PATTERN_MS = [200, 100, 200];
// A visitor, or a test, is signalled for this long.
const VISITOR_MS = 4000;
const STORAGE_KEY = "aedstream alerts 1";

const choices = { flash: false, vibrate: true, awake: false };
Object.assign(choices, JSON.parse(localStorage.getItem(STORAGE_KEY)));
export const alertSettings = document.createElement("details");
alertSettings.className = "card";
// The ids of the warnings that were dismissed here while the daemon could not be told.
let hushed = new Set();
let visitors = new Set();
let visitorUntil = 0;
let wakeLock = null;
let wasWakeLockRefused = false;

// An alarm that was cut off, or whose daemon is out of reach, may well be going on.
function isUnanswered({ id, state, is_dismissed }) {
  return state !== "ended" && !is_dismissed && (connection.isConnected || !hushed.has(id));
}

export function hush(ids) {
  hushed = new Set([...hushed, ...ids]);
  signal();
}

function signal() {
  const isAlarm = connection.now?.warnings.some(isUnanswered) ?? false;
  const isOn = isAlarm || Date.now() < visitorUntil;
  document.body.classList.toggle("flashing", isOn && choices.flash);
  // A browser refuses to vibrate until the page has been touched.
  if (isOn && choices.vibrate && navigator.userActivation?.hasBeenActive !== false) {
    navigator.vibrate?.(isAlarm ? WARNING_PATTERN_MS : VISITOR_PATTERN_MS);
  }
}

function signalVisitor() {
  visitorUntil = Date.now() + VISITOR_MS;
  signal();
}

// A warning that began and ended while the page was away is signalled as a visitor is.
function onNow() {
  if (connection.isConnected) {
    const { sounds, warnings } = connection.now;
    const wanted = [...warnings, ...sounds.filter(({ rank }) => rank === ATTENTION)];
    const keys = wanted.map(({ source, label, began }) => JSON.stringify([source, label, began]));
    if (keys.some((key) => !visitors.has(key))) visitorUntil = Date.now() + VISITOR_MS;
    visitors = new Set(keys);
    hushed.clear();
  }
  signal();
}

// A browser lets go of the lock whenever the page is hidden.
async function updateWakeLock() {
  await wakeLock?.release();
  wakeLock = null;
  wasWakeLockRefused = false;
  if (choices.awake && !document.hidden && navigator.wakeLock) {
    wakeLock = await navigator.wakeLock.request("screen").catch(() => null);
    wasWakeLockRefused = !wakeLock;
  }
  draw();
}

function choose(name, isOn) {
  choices[name] = isOn;
  localStorage.setItem(STORAGE_KEY, JSON.stringify(choices));
  signal();
  if (name === "awake") updateWakeLock();
}

function checkbox(name, title, isAvailable, note) {
  return html`
    <label class="check">
      <input type="checkbox" .checked=${isAvailable && choices[name]} ?disabled=${!isAvailable}
        @change=${(event) => choose(name, event.target.checked)}>
      <span>${title}<br><small class="quiet">${note}</small></span>
    </label>
  `;
}

function wakeLockNote() {
  if (!isSecureContext) return "A browser allows this only over HTTPS, or on localhost.";
  if (!navigator.wakeLock) return "This browser cannot do that.";
  if (wasWakeLockRefused) return "The browser refused, perhaps to save the battery.";
  return "While this page is in front.";
}

function draw() {
  const canVibrate = Boolean(navigator.vibrate);
  const vibrationNote = canVibrate
    ? "If this device has a motor, and the page has been touched since it was opened."
    : "This browser cannot vibrate.";
  const content = html`
    <summary><h2>Alerts on this device</h2></summary>
    <div class="stack">
      <p class="quiet">
        For warnings and visitors, while this page is on the screen. For a phone in a pocket, start
        aedstream with <code>--notify</code>.
      </p>
      ${checkbox("flash", "Flash the screen", true, "Once a second.")}
      ${checkbox("vibrate", "Vibrate", canVibrate, vibrationNote)}
      ${checkbox("awake", "Keep the screen on", Boolean(navigator.wakeLock), wakeLockNote())}
      <p><button @click=${signalVisitor}>Try it</button></p>
    </div>
  `;
  render(content, alertSettings);
}

onUpdate("now", onNow);
document.addEventListener("visibilitychange", updateWakeLock);
updateWakeLock();
