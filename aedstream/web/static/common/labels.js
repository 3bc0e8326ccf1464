// Every label that the daemon knows, as { label, name, rank }, from messages/ranks.py.
import { request } from "./api.js";

export const WARNING = 0;
export const ATTENTION = 1;
export const EVERYDAY = 2;
// page.css colours an element by these.
const RANK_CLASSES = ["warning", "attention", "everyday"];
let known = new Map();

// A view that names labels calls this when it refreshes. It returns them in order of rank.
export async function loadLabels() {
  const { labels } = await request("api/labels");
  known = new Map(labels.map((each) => [each.label, each]));
  return labels;
}

export function describeLabel(label) {
  return known.get(label) ?? { label, name: label.replaceAll("_", " "), rank: EVERYDAY };
}

export function rankClass({ rank }) {
  return RANK_CLASSES[rank];
}
