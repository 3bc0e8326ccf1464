// Keeps a press from doing more, or something else, than was meant.
import { render } from "./html.js";

// Two presses within this time are a double click. It is also about how long a finger takes to land.
const GUARD_MS = 500;
// For each button, how many reasons there are to ignore it.
const holds = new WeakMap();

// Unlike disabled, aria-disabled leaves the keyboard's focus where it is.
async function hold(button, until) {
  holds.set(button, (holds.get(button) ?? 0) + 1);
  button.ariaDisabled = "true";
  try {
    await until;
  } finally {
    holds.set(button, holds.get(button) - 1);
    if (!holds.get(button)) button.ariaDisabled = null;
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
    if (holds.get(button) || event.detail > 1) return;
    hold(button, guardTime());
    hold(button, handler(event));
  };
}

// As render, for a list that changes by itself. A button that has just appeared or moved is
// ignored for a moment, since the finger was aiming at something else. It must use once.
export function renderSteadily(template, container) {
  const topOf = (button) => button.getBoundingClientRect().top;
  const before = new Map([...container.querySelectorAll("button")].map((b) => [b, topOf(b)]));
  render(template, container);
  for (const button of container.querySelectorAll("button")) {
    if (before.get(button) !== topOf(button)) hold(button, guardTime());
  }
}
