// One stored event in the history, with the buttons that play it and correct it.
import { find, formatShare, formatTime, fromTemplate, notify, request } from "./common.js";

// A relabelled event's verdict is this, and then what it really was.
const RELABELLED = "wrong: ";
const player = new Audio();

function describe(event) {
  let length = "going on";
  if (event.offset != null) length = `${(event.offset - event.onset).toFixed(1)} s`;
  return [formatTime(event.time), event.source, length, formatShare(event.confidence)].join(" · ");
}

function showVerdict(row, verdict) {
  find(".right", row).ariaPressed = verdict === "right";
  find(".wrong", row).ariaPressed = verdict === "wrong";
  const label = verdict?.startsWith(RELABELLED) ? verdict.slice(RELABELLED.length) : "";
  const relabel = find(".other", row);
  relabel.ariaPressed = Boolean(label);
  relabel.textContent = label ? `Was ${label}` : "Relabel";
}

// A null verdict takes the earlier one back.
async function saveVerdict(row, event, verdict, label) {
  const answer = await request(`api/events/${event.number}/verdict`, { verdict, label });
  event.verdict = answer.verdict;
  showVerdict(row, event.verdict);
  if (verdict && !event.clip) notify("Noted, but with no clip it cannot be learnt from.");
}

function askForLabel(row, event) {
  const dialog = find("#relabel");
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue) saveVerdict(row, event, "wrong", find("input", dialog).value.trim());
  };
  dialog.showModal();
}

function play(event) {
  player.src = `.${event.clip}`;
  player.play();
}

export function eventRow(event) {
  const row = fromTemplate("event");
  row.dataset.number = event.number;
  row.dataset.offset = event.offset;
  find("strong", row).textContent = event.label;
  find(".quiet", row).textContent = describe(event);
  showVerdict(row, event.verdict);

  for (const verdict of ["right", "wrong"]) {
    find(`.${verdict}`, row).onclick = () => {
      const isPressed = event.verdict === verdict;
      saveVerdict(row, event, isPressed ? null : verdict);
    };
  }
  find(".other", row).onclick = () => askForLabel(row, event);
  find(".play", row).onclick = () => play(event);
  for (const button of row.querySelectorAll("button")) {
    button.disabled = event.offset == null;
  }
  find(".play", row).disabled = !event.clip;
  return row;
}
