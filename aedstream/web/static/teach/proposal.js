// What tuning proposes, in words and as settings. web/home/proposals.py has its fields.
import { html, nothing } from "../common/html.js";
import { describeLabel } from "../common/labels.js";
import { counted } from "../common/words.js";

const LIST = new Intl.ListFormat("en");

export function amount(seconds) {
  if (seconds < 60) return "under a minute";
  const minutes = Math.round(seconds / 60);
  const parts = [];
  if (minutes >= 60) parts.push(counted(Math.floor(minutes / 60), "hour"));
  if (minutes % 60) parts.push(counted(minutes % 60, "minute"));
  return parts.join(" ");
}

export function asSettings({ changes }) {
  const settings = { labels: {}, sensitivity: {} };
  for (const change of changes) {
    if (change.sensitivity === null) settings.labels[change.label] = false;
    else settings.sensitivity[change.label] = change.sensitivity;
  }
  return settings;
}

function namesOf(labels) {
  return LIST.format(labels.map((label) => describeLabel(label).name.toLowerCase()));
}

function falseAlarms([before, after]) {
  if (!before && !after) return "no false alarms";
  const count = before ? counted(before, "false alarm") : "no false alarms";
  if (before === after) return `still ${count}`;
  return `${count} ${before === 1 ? "becomes" : "become"} ${after || "none"}`;
}

function isMoreSensitive(change) {
  return change.usual_recall_ratio > 1;
}

function direction(change) {
  if (change.sensitivity === null) return "turned off, since the room imitates it";
  return isMoreSensitive(change) ? "more sensitive" : "less sensitive";
}

// Measured on the user's examples if there are any, and otherwise that of a typical sound.
function price({ sensitivity, n_examples, n_found: [before, after], usual_recall_ratio }) {
  if (n_examples) {
    const earlier = before === after ? "as before" : `instead of ${before}`;
    return `It finds ${after} of your ${counted(n_examples, "example")}, ${earlier}.`;
  }
  const lostTenths = Math.round(10 * (1 - usual_recall_ratio));
  if (sensitivity === null || lostTenths < 1) return nothing;
  return `It may miss about ${lostTenths} in 10 of the real ones that it hears now.`;
}

function changeRow(change) {
  return html`
    <li>
      <strong>${describeLabel(change.label).name}:</strong> ${direction(change)};
      ${falseAlarms(change.n_false)}.
      ${change.is_at_limit ? "The setting goes no further." : nothing} ${price(change)}
    </li>
  `;
}

// The many sounds that a room never sets off share one row.
function changeRows(changes) {
  const isFree = (change) => isMoreSensitive(change) && !change.n_false[1] && !change.n_examples;
  const free = changes.filter(isFree).map(({ label }) => label);
  const others = changes.filter((change) => !isFree(change));
  others.sort((first, second) => second.n_false[0] - first.n_false[0]);
  const freeRow = html`
    <li><strong>More sensitive, with no false alarms:</strong> ${namesOf(free)}.</li>
  `;
  return html`<ul class="rows">${others.map(changeRow)}${free.length ? freeRow : nothing}</ul>`;
}

function cautions(proposal) {
  const { heard_s, needed_s, raised_and_kept, raised_though_tuned } = proposal;
  const lines = [];
  if (heard_s < needed_s) {
    lines.push(`That is too little audio to rely on. It takes ${amount(needed_s)} or more.`);
  }
  if (proposal.is_met) return lines;
  lines.push(`The aim of at most ${proposal.wanted_per_day} false alarms a day is not met.`);
  if (raised_and_kept.length) {
    lines.push(`Warnings and fixed sounds stay as they are: ${namesOf(raised_and_kept)}.`);
  }
  if (raised_though_tuned.length) {
    lines.push(
      `Still reported: ${namesOf(raised_though_tuned)}. ` +
        "If those were mistakes, mark them wrong in History, and train.",
    );
  }
  return lines;
}

export function proposalInWords(source, proposal) {
  const lines = cautions(proposal).map((line) => html`<p>${line}</p>`);
  const hasChanges = proposal.changes.length > 0;
  return html`
    <h3>${source}, in ${amount(proposal.heard_s)}: ${falseAlarms(proposal.n_false)}</h3>
    ${hasChanges ? changeRows(proposal.changes) : html`<p>It would change nothing.</p>`}
    ${lines.length ? html`<div class="advice stack">${lines}</div>` : nothing}
  `;
}
