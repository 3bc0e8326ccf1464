// What the view holds, and how it follows the store. It shows the store as it was when the view
// was last filled. Later events are only counted, so that no row moves.
import { request } from "../common/api.js";
import { loadLabels } from "../common/labels.js";
import { addressOf, barKey, choices, setChoices } from "./choices.js";

export const state = {
  // As web/history/view.py gives it, or null.
  overview: null,
  labels: [],
  nNew: 0,
  error: "",
  // Whether the overview is about other choices, or an earlier visit.
  isOutdated: true,
  // The sounds that have rows, by label. They keep their order until the view is filled again.
  order: new Map(),
  // For each row that is open: its filter, the places of its pages so far, and the last page.
  lists: new Map(),
};
let draw;
let queue = Promise.resolve();
let nOutdatings = 0;

export function onChange(listener) {
  draw = listener;
}

export function chosenBar() {
  return state.overview?.bars.find((bar) => barKey(bar) === choices().bar);
}

export function shownBars() {
  const bar = chosenBar();
  return bar ? [bar] : state.overview.bars;
}

// By rank. A label that only a mark has given is in the overview alone.
export function knownLabels() {
  const all = [...state.labels, ...(state.overview?.labels ?? [])];
  const distinct = [...new Map(all.map((each) => [each.label, each])).values()];
  return distinct.sort((a, b) => a.rank - b.rank || a.name.localeCompare(b.name));
}

export function asOf() {
  return state.isOutdated ? "" : state.overview?.as_of;
}

// Events that were on the page stay there when they are marked, so the mark can be taken back.
async function loadList(list) {
  const ticket = Symbol();
  list.ticket = ticket;
  const also = list.page?.events.map(({ number }) => number).join("_");
  const more = { ...list.filter, as_of: asOf(), before: list.places.at(-1), also };
  let outcome;
  try {
    outcome = { page: await request(addressOf("events", more)), error: "" };
  } catch (error) {
    outcome = { error: error.message };
  }
  if (list.ticket !== ticket) return;
  Object.assign(list, outcome);
  draw();
}

export function openList(key, filter) {
  if (state.lists.has(key)) return;
  state.lists.set(key, { filter, places: [], page: null, error: "" });
  loadList(state.lists.get(key));
}

export function closeList(key) {
  state.lists.delete(key);
  draw();
}

export function turnPage(list, places) {
  list.places = places;
  return loadList(list);
}

function rewindLists() {
  for (const list of state.lists.values()) {
    Object.assign(list, { places: [], page: null, ticket: null });
  }
}

// A row stays open while other choices hide it.
function loadLists() {
  const isShown = ({ filter }) => !filter.label || state.order.has(filter.label);
  return Promise.all([...state.lists.values()].filter(isShown).map(loadList));
}

async function recount() {
  const nBefore = nOutdatings;
  const asked = request(addressOf("overview", { as_of: asOf() }));
  const [overview, labels] = await Promise.all([asked, loadLabels()]);
  if (nOutdatings !== nBefore) return;
  if (overview.as_of !== asOf()) Object.assign(state, { nNew: 0, order: new Map() });
  Object.assign(state, { overview, labels, isOutdated: false, error: "" });
  setChoices({ label: overview.label, bar: chosenBar() ? choices().bar : "" });
  draw();
  await loadLists();
}

async function catchUp() {
  try {
    if (state.isOutdated) {
      await recount();
    } else {
      const changes = await request(addressOf("changes", { as_of: asOf() }));
      Object.assign(state, { nNew: changes.n_new, error: "" });
      if (changes.revision !== state.overview.revision) await recount();
    }
  } catch (error) {
    state.error = error.message;
    if (state.isOutdated) state.overview = null;
  }
  draw();
}

// One at a time, so that an older answer cannot replace a newer one.
export function update() {
  queue = queue.then(catchUp, catchUp);
  return queue;
}

// For a change that this page has made, which the daemon may not have noticed yet.
export function updateAfterChange() {
  if (state.overview) state.overview.revision = null;
  return update();
}

export function outdate({ keepPages = false } = {}) {
  nOutdatings += 1;
  state.isOutdated = true;
  if (!keepPages) rewindLists();
}

// With no changes, it brings in the new events.
export function choose(changes) {
  setChoices(changes);
  outdate();
  draw();
  return update();
}

// The overview has each bar's sums, so only the open rows need to be read again.
export function chooseBar(bar) {
  setChoices({ bar: bar ? barKey(bar) : "" });
  state.order.clear();
  rewindLists();
  draw();
  loadLists();
}
