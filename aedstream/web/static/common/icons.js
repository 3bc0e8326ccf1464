// Icons only ever repeat what words beside them say, so screen readers skip them.
import { SHAPES } from "../vendor/lucide/shapes.js";
import { html } from "./html.js";

const BY_LABEL = new Map([
  ["alarm", "bell-ring"],
  ["applause", "hand"],
  ["baby_cry", "baby"],
  ["beep", "activity"],
  ["cat_meow", "cat"],
  ["co_alarm", "cloud-alert"],
  ["cough", "stethoscope"],
  ["dog_bark", "dog"],
  ["footsteps", "footprints"],
  ["glass_break", "wine"],
  ["keyboard", "keyboard"],
  ["knock", "door-closed"],
  ["laugh", "laugh"],
  ["low_battery", "battery-warning"],
  ["music", "music"],
  ["phone_ring", "phone-call"],
  ["running_water", "droplets"],
  ["siren", "siren"],
  ["smoke_alarm", "alarm-smoke"],
  ["sneeze", "wind"],
  ["snore", "bed"],
  ["speech", "speech"],
]);
const BY_RANK = ["triangle-alert", "bell-ring", "audio-lines"];

export function icon(name) {
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true">${SHAPES[name]}</svg>`;
}

export function soundIcon({ label, rank }) {
  return icon(BY_LABEL.get(label) ?? BY_RANK[rank]);
}
