// The history's bar chart of events by hour. Hours are numbered from 1970.
import { element, find, formatTime } from "./common.js";

const HOUR_MS = 3_600_000;
const DEFAULT_HOURS = 48;
const MAX_HOURS = 7 * 24;
// One event stays visible beside an hour that has hundreds.
const MIN_HEIGHT_PERCENT = 3;

function hourOf(timeMs) {
  return Math.floor(timeMs / HOUR_MS);
}

function formatHour(hour) {
  return formatTime(hour * HOUR_MS, "short");
}

function hourBar(hour, count, most) {
  if (!count) return element("div");
  const title = `${formatHour(hour)}: ${count}`;
  const bar = element("div", { title, ariaLabel: title, role: "listitem" });
  bar.style.height = `${Math.max(MIN_HEIGHT_PERCENT, (100 * count) / most)}%`;
  return bar;
}

// hours is the API's answer. since and until are the filters' times, or null.
export function drawHours(hours, since, until) {
  const last = hourOf(until ? Date.parse(until) - 1 : Date.now());
  const wantedFirst = since ? hourOf(Date.parse(since)) : last - DEFAULT_HOURS + 1;
  const first = Math.max(wantedFirst, last - MAX_HOURS + 1);

  const countByHour = new Map(hours.map(({ hour, count }) => [hourOf(Date.parse(hour)), count]));
  const counts = [];
  for (let hour = first; hour <= last; hour++) {
    counts.push(countByHour.get(hour) ?? 0);
  }
  const most = Math.max(0, ...counts);
  const bars = counts.map((count, index) => hourBar(first + index, count, most));
  find("#hours").replaceChildren(...bars);
  find("#hours-caption").textContent = `Events by hour since ${formatHour(first)}: ${most} at most`;
}
