// What the view has been asked to show. It is kept in the address, so a reload keeps it.
import { parametersOf, setParameters } from "../common/router.js";
import { TIME_ZONE } from "../common/words.js";

// reports/ranges.py says what each means. The first is the default.
export const RANGES = new Map([
  ["24-hours", "24 hours"],
  ["today", "Today"],
  ["tonight", "Tonight"],
  ["last-night", "Last night"],
  ["week", "This week"],
  ["all", "All"],
  ["custom", "Other times"],
]);

// since and until are as their fields hold them, or in UTC. bar is as barKey gives it.
export function choices() {
  const given = Object.fromEntries(parametersOf("history"));
  const { range, since = "", until = "", label = "", source = "", bar = "" } = given;
  const [usual] = RANGES.keys();
  return { range: RANGES.has(range) ? range : usual, since, until, label, source, bar };
}

function withoutEmpty(values) {
  return Object.entries(values).filter(([, value]) => value);
}

export function setChoices(changes) {
  setParameters("history", withoutEmpty({ ...choices(), ...changes }));
}

export function barKey({ began, ended }) {
  return `${began}_${ended}`;
}

// The browser places a time that daylight saving repeats. The daemon says what cannot be read.
function inUtc(localTime) {
  return new Date(localTime).toJSON() ?? localTime;
}

// Where to ask about the choices. web/history/choices.py has the parameters that more may add.
export function addressOf(route, more) {
  const chosen = choices();
  const times = { since: inUtc(chosen.since), until: inUtc(chosen.until), zone: TIME_ZONE };
  const query = new URLSearchParams(withoutEmpty({ ...chosen, ...times, ...more }));
  return `api/history/${route}?${query}`;
}
