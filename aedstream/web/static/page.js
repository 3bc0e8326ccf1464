// Connects to the daemon, and keeps the alert at the top of the page true.
import { ask, find, notify } from "./common.js";
import { refreshHistory } from "./history.js";
import { SourceCard } from "./source.js";
import { refreshTeaching } from "./teaching.js";

const ALERT_MS = 4000, SILENCE_MS = 4000, RETRY_MS = 1000, COMMIT_MS = 400;
// A sound that was cut off may go on. The slowest takes this long to be found again.
const DOUBT_MS = 16000;
const heardAt = new Map(), cutOff = new Map();
const keyOf = (source, label) => JSON.stringify([source, label]);
let cards = new Map(), hasStore = false, socket, lastUpdate = 0, lastHeard = "", historyTimer;

function showAlert() {
  const now = Date.now(), connected = now - lastUpdate < SILENCE_MS;
  const name = (label, source) => label.replaceAll("_", " ") + (cards.size > 1 ? ` (${source})` : "");
  for (const card of connected ? cards.values() : []) {
    for (const { label } of card.open()) heardAt.set(name(label, card.name), now);
  }
  for (const [what, time] of heardAt) if (now - time > ALERT_MS) heardAt.delete(what);
  const heard = [...heardAt.keys()].reverse().join(", ");
  const deaf = [...cards.values()].filter(({ state }) => state !== "listening");
  const troubles = deaf.map(({ name, state }) => (state === "ended" ? `${name} has ended` : `${name} is ${state ?? "starting"}`));
  for (const [key, cut] of cutOff) {
    if (!connected || !["listening", "silent"].includes(cards.get(cut.source)?.state ?? "listening")) cut.time = now;
    if (now - cut.time > DOUBT_MS) cutOff.delete(key);
    else if (cards.get(cut.source)?.open().some(({ label }) => label === cut.label) && connected) cutOff.delete(key);
    else troubles.push(`${name(cut.label, cut.source)} was cut off (${cut.reason})`);
  }
  const trouble = connected ? troubles.join(", ") : "Not connected: nothing is being shown";
  if (!connected) for (const card of cards.values()) card.showState("unknown");
  const text = [heard, trouble].filter(Boolean).join("; ") || `Listening${lastHeard}`;
  if (heard) lastHeard = `. Last: ${heard}, at ${new Date().toLocaleTimeString()}`;
  if (find("#alert").textContent !== text) find("#alert").textContent = text;
  document.title = heard || trouble ? `⚠ ${text}` : "aedstream";
  document.body.className = `${heard && "alerting"} ${trouble && "deaf"}`;
}

async function refreshSources() {
  const { sources, store } = await ask("api/sources");
  hasStore = store;
  const before = cards;
  cards = new Map(sources.map(({ name }) => [name, before.get(name) ?? new SourceCard(name, store)]));
  if (before.size !== cards.size || sources.some(({ name }) => !before.has(name))) {
    find("#sources").replaceChildren(...[...cards.values()].map((card) => card.node));
  }
  for (const source of sources) cards.get(source.name).describe(source);
  const suggest = (id, names) => find(id).replaceChildren(...[...new Set(names)].map((name) => new Option(name)));
  suggest("#labels", sources.flatMap((source) => source.labels));
  suggest("#source-names", cards.keys());
  find("#history").hidden = find("#teaching").hidden = !store;
  find("#no-store").hidden = store;
}

function take({ message, pictures = {}, doubts = [], changed, training }) {
  lastUpdate = Date.now();
  if (message?.phase) {
    cards.get(message.source)?.takeEvent(message);
    const key = keyOf(message.source, message.label);
    if ((message.reason ?? "offset") === "offset") cutOff.delete(key);
    else cutOff.set(key, { ...message, time: lastUpdate });
    if (message.phase === "start" && navigator.userActivation?.hasBeenActive) navigator.vibrate?.([200, 100, 200]);
    historyTimer ??= setTimeout(() => {
      historyTimer = null;
      return hasStore && refreshHistory();
    }, COMMIT_MS);
  } else if (message) cards.get(message.source)?.takeStatus(message);
  // The daemon repeats its own doubts for as long as it has them.
  for (const doubt of doubts) cutOff.set(keyOf(doubt.source, doubt.label), { ...doubt, time: lastUpdate - DOUBT_MS + SILENCE_MS });
  for (const [name, picture] of Object.entries(pictures)) cards.get(name)?.takePicture(picture);
  showAlert();
  if (changed) return refreshSources();
  if (training) return refreshTeaching();
}

async function connect() {
  try {
    cards = new Map(); // the daemon may have restarted, with new ids and a new clock
    await refreshSources();
  } catch (error) {
    find("#login").hidden = error.status !== 401;
    if (error.status !== 401) setTimeout(connect, RETRY_MS);
    return;
  }
  [find("#login").hidden, find("main").hidden] = [true, false];
  socket = new WebSocket(new URL("api/live", location.href.replace(/^http/, "ws")));
  socket.onmessage = (event) => take(JSON.parse(event.data));
  socket.onclose = () => {
    lastUpdate = 0;
    for (const card of cards.values()) {
      for (const { label } of card.open()) cutOff.set(keyOf(card.name, label), { source: card.name, label, reason: "disconnected", time: Date.now() });
    }
    setTimeout(connect, RETRY_MS);
  };
  if (hasStore) await Promise.all([refreshHistory(true), refreshTeaching()]);
}

find("#login").onsubmit = async (event) => {
  event.preventDefault();
  const response = await fetch("login", { method: "POST", body: event.target.elements.token.value });
  return response.ok ? connect() : notify("That is not the token.");
};
setInterval(showAlert, 500);
connect();
