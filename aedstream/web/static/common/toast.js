// A sentence that is shown for a while, over any view, and read out.

const LEAST_MS = 5000;
const MS_PER_CHARACTER = 80;
let timer;

export function say(text) {
  const toast = document.querySelector("#toast");
  toast.textContent = text;
  clearTimeout(timer);
  const shownMs = Math.max(LEAST_MS, MS_PER_CHARACTER * text.length);
  timer = setTimeout(() => toast.replaceChildren(), shownMs);
}
