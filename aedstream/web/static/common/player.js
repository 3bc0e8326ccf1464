// <play-button src="…" label="…"> plays a clip, and shows its progress. One plays at a time.
import { html, render } from "./html.js";
import { icon } from "./icons.js";
import { say } from "./toast.js";

const audio = new Audio();
let playing = null;

function stop() {
  const button = playing;
  playing = null;
  audio.pause();
  button?.draw();
}

async function play(button) {
  stop();
  playing = button;
  audio.src = button.getAttribute("src");
  button.draw();
  try {
    await audio.play();
  } catch (error) {
    if (error.name === "AbortError") return; // another press stopped it
    stop();
    say("That audio cannot be played. It may have been deleted, or aedstream may have stopped.");
  }
}

class PlayButton extends HTMLElement {
  static observedAttributes = ["src", "label"];

  attributeChangedCallback(name) {
    if (name === "src" && playing === this) stop();
    this.draw();
  }

  draw() {
    const isPlaying = playing === this;
    const word = isPlaying ? "Stop" : "Play";
    const button = html`
      <button type="button" class=${isPlaying ? "play playing" : "play"}
        aria-label="${word} ${this.getAttribute("label") ?? ""}"
        @click=${() => (isPlaying ? stop() : play(this))}>
        ${icon(isPlaying ? "square" : "play")}${word}
      </button>
    `;
    render(button, this);
    const share = isPlaying ? audio.currentTime / audio.duration : 0;
    this.style.setProperty("--played", `${100 * (share || 0)}%`);
  }
}

customElements.define("play-button", PlayButton);
audio.ontimeupdate = () => playing?.draw();
audio.onended = stop;
