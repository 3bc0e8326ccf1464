// Numbers and times as people say them. Times are Unix seconds, shown in the browser's own zone.

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "short" });
const EXACT_CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat([], { weekday: "short", day: "numeric", month: "short" });
const ZONE = new Intl.DateTimeFormat([], { timeZoneName: "short" });
const HOUR_S = 3600;

export function clock(timeS, { seconds = false } = {}) {
  return (seconds ? EXACT_CLOCK : CLOCK).format(1000 * timeS);
}

export function day(timeS) {
  return DAY.format(1000 * timeS);
}

// The zone's name, in the hour that comes twice when the clocks go back.
function zoneIfRepeated(timeS) {
  const [before, after] = [-HOUR_S, HOUR_S].map((step) => new Date(1000 * (timeS + step)));
  if (before.getTimezoneOffset() >= after.getTimezoneOffset()) return "";
  return ` ${ZONE.formatToParts(1000 * timeS).find(({ type }) => type === "timeZoneName").value}`;
}

// The clock, with the day unless that is today.
export function when(timeS, options) {
  const isToday = new Date(1000 * timeS).toDateString() === new Date().toDateString();
  const time = clock(timeS, options) + zoneIfRepeated(timeS);
  return isToday ? time : `${day(timeS)}, ${time}`;
}

export function duration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes % 60 === 0) return `${minutes / 60} h`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// For nouns whose plural ends in s.
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

export function asSentence(text) {
  const sentence = text.charAt(0).toUpperCase() + text.slice(1);
  return /[.?]$/.test(sentence) ? sentence : `${sentence}.`;
}
