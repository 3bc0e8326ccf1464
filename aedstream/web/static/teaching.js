// Retraining on the corrections, and undoing it.
import { element, find, formatShare, request } from "./common.js";

function describeCorrections(corrections) {
  const folders = Object.entries(corrections).map(([name, count]) => `${name} (${count})`);
  if (folders.length) return `Saved corrections: ${folders.join(", ")}`;
  return (
    "Mark events above, or save examples of a missed or new sound. " +
    "About five of a kind are enough."
  );
}

function describeState(running, error, results, notice) {
  if (running) return "Training, while listening goes on…";
  if (error) return `Nothing changed: ${error}`;
  if (results.length) return "The new model is listening.";
  return notice ? `Note: ${notice}.` : "";
}

function resultRow({ folder, clips, before, after, expected, advice }) {
  const effect = folder.startsWith("not_") ? "silenced" : "found";
  const share = expected == null ? "-" : `${formatShare(expected)} ${effect}`;
  const texts = [folder, clips, before, after, share, advice ?? ""];
  const cells = texts.map((text) => element("td", {}, text));
  return element("tr", {}, ...cells);
}

function show({ running, can_undo, corrections, results = [], error, notice }) {
  const hasCorrections = Object.keys(corrections).length > 0;
  find("#corrections").textContent = describeCorrections(corrections);
  find("#retrain").disabled = running || !hasCorrections;
  find("#undo").disabled = running || !can_undo;
  find("#training-state").textContent = describeState(running, error, results, notice);
  find("#results").hidden = running || !results.length;
  find("#results tbody").replaceChildren(...results.map(resultRow));
}

export async function refreshTeaching() {
  show(await request("api/training"));
}

find("#retrain").onclick = async () => show(await request("api/training", {}));
find("#undo").onclick = async () => show(await request("api/training/undo", {}));
