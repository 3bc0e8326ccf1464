// The live connection to the daemon. web/live/feed.py describes its updates.
import { request } from "./api.js";

const RETRY_MS = 1000;
// An update comes every second. After this long without one, the connection counts as dead.
const SILENCE_MS = 3500;
const TOPICS = ["history", "listening", "training", "settings"];

// now is the daemon's last word, and null before its first. It is stale unless isConnected.
export const connection = { isConnected: false, hasFailed: false, now: null };
const updates = new EventTarget();
let socket = null;
let heardAt = 0;
let silenceTimer;
let watchedSource = "";
let askForToken;

// kind is "now", which also comes when the connection is lost; "picture"; "message"; or a topic.
export function onUpdate(kind, listener) {
  updates.addEventListener(kind, (event) => listener(event.detail));
}

function tell(kind, detail) {
  updates.dispatchEvent(new CustomEvent(kind, { detail }));
}

// Ask for a source's pictures and messages, or with "" for none.
export function watch(source) {
  watchedSource = source;
  if (socket?.readyState === WebSocket.OPEN) socket.send(source);
}

function expectUpdate() {
  heardAt = Date.now();
  clearTimeout(silenceTimer);
  silenceTimer = setTimeout(drop, SILENCE_MS);
}

function receive({ now, changed, picture, message }) {
  expectUpdate();
  if (now) {
    const isBack = !connection.isConnected;
    Object.assign(connection, { isConnected: true, now });
    tell("now");
    // Anything may have changed meanwhile.
    if (isBack) TOPICS.forEach((topic) => tell(topic));
  }
  if (changed) tell(changed);
  if (picture) tell("picture", picture);
  if (message) tell("message", message);
}

// It does not wait for the socket to close, which a half-open one takes minutes to do.
function drop() {
  clearTimeout(silenceTimer);
  if (socket) {
    socket.onmessage = null;
    socket.onclose = null;
    socket.close();
    socket = null;
  }
  Object.assign(connection, { isConnected: false, hasFailed: true });
  tell("now");
  setTimeout(open, RETRY_MS);
}

async function open() {
  try {
    // A socket does not say why it was refused, and this does.
    await request("api/ping", null, SILENCE_MS);
  } catch (error) {
    askForToken(error.status === 401);
    drop();
    return;
  }
  askForToken(false);
  const address = new URL("api/live", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  expectUpdate();
  socket = new WebSocket(address);
  socket.onopen = () => watchedSource && watch(watchedSource);
  socket.onmessage = (event) => receive(JSON.parse(event.data));
  socket.onclose = drop;
}

function checkForSilence() {
  if (socket && Math.abs(Date.now() - heardAt) > SILENCE_MS) drop();
}

// onTokenNeeded is told whether the daemon wants a token, at each attempt.
export function connect(onTokenNeeded) {
  askForToken = onTokenNeeded;
  // Timers stop while a phone sleeps, and its old page must not be seen first.
  document.addEventListener("visibilitychange", checkForSilence);
  open();
}
