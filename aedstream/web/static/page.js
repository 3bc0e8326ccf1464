// Connects to the daemon, and hands each update to the part of the page that shows it.
import { noteDisconnection, noteDoubt, noteEvent, noteUpdate, showAlert } from "./alert.js";
import { find, notify, request } from "./common.js";
import { refreshHistory } from "./history.js";
import { SourceCard } from "./source.js";
import { refreshTeaching } from "./teaching.js";

const RETRY_MS = 1000;
// However many events come, the history is read no more often than this.
const HISTORY_MS = 300;
// The alert changes with time too, when no update comes.
const ALERT_CHECK_MS = 500;
const VIBRATION_MS = [200, 100, 200];

// Each source's card, by its name.
let cards = new Map();
let hasStore = false;
let historyTimer = null;
// Changes whenever the store has committed an event, which may be well after its message.
let lastStored = null;

function fillDatalist(selector, names) {
  const options = [...new Set(names)].map((name) => new Option(name));
  find(selector).replaceChildren(...options);
}

async function refreshSources() {
  const { sources, store } = await request("api/sources");
  hasStore = store;
  const before = cards;
  cards = new Map();
  for (const { name } of sources) {
    cards.set(name, before.get(name) ?? new SourceCard(name, hasStore));
  }
  const isSame = before.size === cards.size && sources.every(({ name }) => before.has(name));
  if (!isSame) {
    const nodes = [...cards.values()].map((card) => card.node);
    find("#sources").replaceChildren(...nodes);
  }
  for (const source of sources) cards.get(source.name).describe(source);

  fillDatalist("#labels", sources.flatMap((source) => source.labels));
  fillDatalist("#source-names", cards.keys());
  find("#history").hidden = !hasStore;
  find("#teaching").hidden = !hasStore;
  find("#no-store").hidden = hasStore;
}

function refreshHistorySoon() {
  if (historyTimer !== null) return;
  historyTimer = setTimeout(() => {
    historyTimer = null;
    if (hasStore) refreshHistory();
  }, HISTORY_MS);
}

function onEvent(event) {
  cards.get(event.source)?.onEvent(event);
  noteEvent(event);
  // A browser refuses to vibrate until the page has been touched.
  if (event.phase === "start" && navigator.userActivation?.hasBeenActive) {
    navigator.vibrate?.(VIBRATION_MS);
  }
}

function onUpdate({ message, pictures = {}, doubts = [], stored, changed, training }) {
  noteUpdate();
  if (message?.phase) onEvent(message);
  else if (message) cards.get(message.source)?.onStatus(message);
  for (const doubt of doubts) noteDoubt(doubt);
  for (const [name, picture] of Object.entries(pictures)) {
    cards.get(name)?.onPicture(picture);
  }
  showAlert(cards);
  if (stored && stored !== lastStored) {
    lastStored = stored;
    refreshHistorySoon();
  }
  if (changed) refreshSources();
  if (training) refreshTeaching();
}

async function connect() {
  try {
    cards = new Map(); // the daemon may have restarted, with new ids and a new clock
    await refreshSources();
  } catch (error) {
    const needsToken = error.status === 401;
    find("#login").hidden = !needsToken;
    if (!needsToken) setTimeout(connect, RETRY_MS);
    return;
  }
  find("#login").hidden = true;
  find("main").hidden = false;

  const socket = new WebSocket(new URL("api/live", location.href.replace(/^http/, "ws")));
  socket.onmessage = (event) => onUpdate(JSON.parse(event.data));
  socket.onclose = () => {
    noteDisconnection(cards);
    setTimeout(connect, RETRY_MS);
  };
  if (hasStore) await Promise.all([refreshHistory({ afresh: true }), refreshTeaching()]);
}

async function logIn(event) {
  event.preventDefault();
  const token = event.target.elements.token.value;
  const response = await fetch("login", { method: "POST", body: token });
  if (response.ok) await connect();
  else notify("That is not the token.");
}

find("#login").onsubmit = logIn;
setInterval(() => showAlert(cards), ALERT_CHECK_MS);
connect();
