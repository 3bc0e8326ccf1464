// Keeps a press from doing more, or something else, than was meant.
import { render } from "./html.js";

// Two presses within this time are a double click. A finger takes about as long to land.
const GUARD_MS = 500;
// For each button, how many reasons there are to ignore any press, and how many to ignore a tap.
const busy = new WeakMap();
const moved = new WeakMap();

// Unlike disabled, aria-disabled leaves the keyboard's focus where it is.
async function hold(reasons, button, until) {
  reasons.set(button, (reasons.get(button) ?? 0) + 1);
  button.ariaDisabled = "true";
  try {
    await until;
  } finally {
    reasons.set(button, reasons.get(button) - 1);
    if (!busy.get(button) && !moved.get(button)) button.ariaDisabled = null;
  }
}

function guardTime() {
  return new Promise((resolve) => setTimeout(resolve, GUARD_MS));
}

// Wraps the handler of a click or a submit. Its button does nothing more until that has finished.
export function once(handler) {
  return (event) => {
    event.preventDefault();
    const button = event.submitter ?? event.currentTarget;
    const nClicks = event.detail ?? 0; // none from a keyboard, whose focus moves with its button
    if (busy.get(button) || nClicks > 1 || (nClicks && moved.get(button))) return;
    hold(busy, button, guardTime());
    hold(busy, button, handler(event));
  };
}

// As render, for a list that changes by itself. A tap on a button that has just appeared or moved
// is ignored, since the finger was aiming at something else. The button must use once.
export function renderSteadily(template, container) {
  const topOf = (button) => button.getBoundingClientRect().top;
  const before = new Map([...container.querySelectorAll("button")].map((b) => [b, topOf(b)]));
  render(template, container);
  for (const button of container.querySelectorAll("button")) {
    if (before.get(button) !== topOf(button)) hold(moved, button, guardTime());
  }
}

// A warning or a trouble makes the header taller, and that moves every view.
new ResizeObserver(() => {
  for (const button of document.querySelectorAll(".view button")) hold(moved, button, guardTime());
}).observe(document.querySelector("header"));
