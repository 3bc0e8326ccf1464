// The names of ranges and bars, in the browser's zone.
import { clock, duration } from "../common/words.js";

const DATE = { weekday: "short", day: "numeric", month: "short" };
const TIME = { hour: "numeric", minute: "2-digit" };
const TICKS = {
  day: { day: "numeric", month: "short" },
  week: { day: "numeric", month: "short" },
  month: { month: "short", year: "2-digit" },
  year: { year: "numeric" },
};
const DAY_S = 86_400;
// With a little more missing, it is no longer said that all of a time was listened to.
const WHOLE_SHARE = 0.995;

function dateOf(timeS) {
  return new Date(1000 * timeS);
}

function isMidnight(date) {
  return date.getHours() === 0 && date.getMinutes() === 0;
}

// Whole days are named without their times, and this year without its number.
export function spanName(beganS, endedS) {
  const [began, ended] = [dateOf(beganS), dateOf(endedS)];
  const year = began.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  if (isMidnight(began) && isMidnight(ended)) {
    return new Intl.DateTimeFormat([], { ...DATE, year }).formatRange(began, dateOf(endedS - 1));
  }
  const options = { ...DATE, ...TIME, year };
  // When the clocks go back, an hour ends at the time at which it began.
  if (began.getTimezoneOffset() !== ended.getTimezoneOffset()) {
    const format = new Intl.DateTimeFormat([], { ...options, timeZoneName: "short" });
    return `${format.format(began)} – ${format.format(ended)}`;
  }
  return new Intl.DateTimeFormat([], options).formatRange(began, ended);
}

export function tickName({ began }, unit) {
  return unit === "hour" ? clock(began) : dateOf(began).toLocaleDateString([], TICKS[unit]);
}

export function inIsoForm(timeS) {
  return dateOf(timeS).toISOString();
}

// As a datetime-local field holds it. A time in UTC is exact even in an hour that comes twice.
export function fieldValue(choice) {
  if (!choice.endsWith("Z")) return choice;
  const date = new Date(choice);
  const local = new Date(date - 60_000 * date.getTimezoneOffset());
  return local.toJSON()?.slice(0, "2027-01-31T22:00".length) ?? "";
}

export function longDuration(seconds) {
  return seconds < 2 * DAY_S ? duration(seconds) : `${(seconds / DAY_S).toFixed(1)} days`;
}

export function sumOf(items, valueOf) {
  return items.reduce((sum, item) => sum + valueOf(item), 0);
}

// Of the time that has passed in these bars.
export function unheardShare(bars) {
  const elapsedS = sumOf(bars, (bar) => bar.elapsed_s);
  const heardShare = elapsedS ? sumOf(bars, (bar) => bar.listened_s ?? 0) / elapsedS : 1;
  return heardShare >= WHOLE_SHARE ? 0 : 1 - heardShare;
}

export function listenedWords(bars) {
  const listenedS = sumOf(bars, (bar) => bar.listened_s ?? 0);
  const elapsedS = sumOf(bars, (bar) => bar.elapsed_s);
  if (!elapsedS) return "This time has not begun";
  if (!listenedS) {
    const isUnrecorded = bars.some((bar) => bar.listened_s === null);
    return isUnrecorded ? "Time listened was not recorded" : "Not listened to";
  }
  if (!unheardShare(bars)) return "Listened throughout";
  return `Listened for ${longDuration(listenedS)} of ${longDuration(elapsedS)}`;
}
