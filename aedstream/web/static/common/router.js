// Which view is shown. The address is #VIEW or #VIEW?PARAMETERS, so a reload keeps its place.
// A hidden view stays in the document, with whatever was typed into it.
import { connection, onUpdate } from "./connection.js";
import { html, render } from "./html.js";
import { icon } from "./icons.js";

const VIEWS = [
  { id: "now", title: "Now", iconName: "ear" },
  { id: "history", title: "History", iconName: "history" },
  { id: "teach", title: "Teach", iconName: "graduation-cap" },
  { id: "settings", title: "Settings", iconName: "settings" },
].map((view) => ({ ...view, query: "", scrollY: 0 }));
const changes = new EventTarget();
let current = null;

function viewCalled(id) {
  return VIEWS.find((view) => view.id === id);
}

function addressOf({ id, query }) {
  return query ? `#${id}?${query}` : `#${id}`;
}

export function containerOf(id) {
  return document.querySelector(`#view-${id}`);
}

export function isShown(id) {
  return current?.id === id;
}

export function parametersOf(id) {
  return new URLSearchParams(viewCalled(id).query);
}

// It calls no listener, and adds no step to the browser's history.
export function setParameters(id, parameters) {
  const view = viewCalled(id);
  view.query = new URLSearchParams(parameters).toString();
  if (isShown(id)) history.replaceState(null, "", addressOf(view));
  renderTabs();
}

// listener is called whenever the address changes.
export function onNavigation(listener) {
  changes.addEventListener("change", listener);
}

// Calls refresh when the view is opened, and while it is shown, whenever one of the topics changes.
// Calls never overlap, so an older answer cannot replace a newer one.
export function keepFresh(id, topics, refresh) {
  let isRunning = false;
  let isStale = false;
  async function run() {
    isStale = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isStale && isShown(id) && connection.isConnected) {
        isStale = false;
        await refresh();
      }
    } finally {
      isRunning = false;
    }
  }
  onNavigation(run);
  for (const topic of topics) onUpdate(topic, run);
}

function renderTabs() {
  const tabs = VIEWS.map(
    (view) => html`
      <a href=${addressOf(view)} aria-current=${view === current ? "page" : "false"}>
        ${icon(view.iconName)}${view.title}
      </a>
    `,
  );
  render(tabs, document.querySelector("#tabs"));
}

export function showAddressedView() {
  const [id, query = ""] = location.hash.slice(1).split("?");
  if (current) current.scrollY = scrollY;
  current = viewCalled(id) ?? VIEWS[0];
  current.query = query;
  for (const view of VIEWS) containerOf(view.id).hidden = view !== current;
  renderTabs();
  changes.dispatchEvent(new Event("change"));
  scrollTo(0, current.scrollY);
}

addEventListener("hashchange", showAddressedView);
