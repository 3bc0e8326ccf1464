// One group of sounds that keep coming, and the answers that it can be given.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { askForLabel } from "../common/dialogs.js";
import { html, nothing } from "../common/html.js";
import { loadLabels } from "../common/labels.js";
import "../common/player.js";
import { counted, day, duration } from "../common/words.js";

// The daemon has put the hours in this browser's zone already.
const HOUR = new Intl.DateTimeFormat([], { timeStyle: "short", timeZone: "UTC" });
const LIST = new Intl.ListFormat("en");

function hoursInWords(ranges) {
  if (ranges.some(([first, end]) => end - first === 24)) return "At all hours.";
  const format = (hour) => HOUR.format(Date.UTC(2000, 0, 1, hour));
  const spans = ranges.map(([first, end]) => `${format(first)} to ${format(end)}`);
  return `Mostly ${LIST.format(spans)}.`;
}

function howOften({ count, first, last, sources }) {
  const days = day(first) === day(last) ? `on ${day(first)}` : `from ${day(first)} to ${day(last)}`;
  return `${counted(count, "time")} ${days}, in ${LIST.format(sources)}.`;
}

// The pressed button is about to go, so its card takes the keyboard's focus.
async function answer(group, body) {
  await request(`api/groups/${group.id}`, body);
  document.getElementById(`group-${group.id}`)?.focus({ preventScroll: true });
}

async function name(group) {
  const labels = (await loadLabels()).filter(({ label }) => label !== "sound");
  const label = await askForLabel("What is this sound?", labels);
  if (label) await answer(group, { answer: "name", label });
}

function answerButton(group, words, title, body) {
  return html`
    <button aria-label="${words}: ${title}" @click=${once(() => answer(group, body))}>
      ${words}
    </button>
  `;
}

function question(group, title) {
  const { heard_as } = group;
  const players = group.typical.map(
    (number, index) => html`
      <play-button src="api/groups/${group.id}/sounds/${number}"
        label="example ${index + 1} of ${title}"></play-button>
    `,
  );
  const denial = () =>
    answerButton(group, `Not “${heard_as.name}”`, title, {
      answer: "deny",
      label: heard_as.label,
    });
  return html`
    <div>
      <h3>${title}: ${heard_as ? `heard as ${heard_as.name.toLowerCase()}` : "not known"}</h3>
      <p>${howOften(group)} About ${duration(group.length_s)} long. ${hoursInWords(group.hours)}</p>
    </div>
    <div class="row players">${players}</div>
    <div class="row">
      <button class="primary" aria-label="Name it: ${title}" @click=${once(() => name(group))}>
        Name it
      </button>
      ${group.can_deny ? denial() : nothing}
      ${answerButton(group, "Ignore", title, { answer: "ignore" })}
    </div>
  `;
}

function answered(group, title) {
  let outcome = "ignored";
  let detail = howOften(group);
  if (group.name) {
    outcome = group.is_denied ? `not ${group.name.toLowerCase()}` : group.name;
    detail = `${counted(group.n_examples, "example")} saved, for training to learn from.`;
  }
  return html`
    <div class="row answered">
      <div class="grow">
        <h3>${title}: ${outcome}</h3>
        <p class="quiet">${detail}</p>
      </div>
      ${answerButton(group, "Undo", title, { answer: "undo" })}
    </div>
  `;
}

// It stays in its place once it is answered.
export function groupCard(group, index) {
  const title = `Sound ${index + 1}`;
  const isAnswered = group.is_ignored || group.name;
  return html`
    <li id="group-${group.id}" class="group stack" tabindex="-1">
      ${isAnswered ? answered(group, title) : question(group, title)}
    </li>
  `;
}
