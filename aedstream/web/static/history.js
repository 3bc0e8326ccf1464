// The list of stored events, and its filters.
import { find, request } from "./common.js";
import { eventRow } from "./event_row.js";
import { drawHours } from "./hours.js";

const PAGE_EVENTS = 20;
const filters = find("#filters");
const list = find("#events");
// Where "Show older" goes on from, or null at the end.
let nextPlace = null;
let isShowingOlder = false;
let latestRefresh = 0;

// The filters that are filled in, with times in UTC, and then more.
function query(more = {}) {
  const given = {};
  for (const [key, value] of new FormData(filters)) {
    if (!value) continue;
    const isTime = key === "since" || key === "until";
    given[key] = isTime ? new Date(value).toISOString() : value;
  }
  return new URLSearchParams({ ...given, ...more });
}

function findRow(event) {
  return find(`[data-number="${event.number}"]`, list);
}

// Rows that have not changed stay in place, so that focus does too.
function showNewest(events) {
  let previous = null;
  for (const event of events) {
    let row = findRow(event);
    if (row?.dataset.offset !== String(event.offset)) {
      row?.remove();
      row = eventRow(event);
      if (previous) previous.after(row);
      else list.prepend(row);
    }
    previous = row;
  }
}

function trimToOnePage() {
  if (list.contains(document.activeElement)) return;
  while (list.children.length > PAGE_EVENTS) list.lastChild.remove();
}

export async function refreshHistory({ afresh = false } = {}) {
  latestRefresh += 1;
  const thisRefresh = latestRefresh;
  const [page, { hours }] = await Promise.all([
    request(`api/events?${query({ limit: PAGE_EVENTS })}`),
    request(`api/hours?${query()}`),
  ]);
  if (thisRefresh !== latestRefresh) return;

  if (afresh) {
    list.replaceChildren();
    isShowingOlder = false;
  }
  showNewest(page.events);
  if (!isShowingOlder) {
    trimToOnePage();
    nextPlace = page.next;
  }
  const filter = query();
  find("#older").hidden = !nextPlace;
  find("#export").href = `api/events.csv?${filter}`;
  drawHours(hours, filter.get("since"), filter.get("until"));
}

async function showOlder() {
  const page = await request(`api/events?${query({ limit: PAGE_EVENTS, before: nextPlace })}`);
  for (const event of page.events) {
    if (!findRow(event)) list.append(eventRow(event));
  }
  nextPlace = page.next;
  isShowingOlder = true;
  find("#older").hidden = !nextPlace;
}

filters.onchange = () => refreshHistory({ afresh: true });
filters.onsubmit = (event) => event.preventDefault();
find("#older").onclick = showOlder;
