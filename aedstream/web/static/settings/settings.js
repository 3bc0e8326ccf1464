// The Settings view: what each source listens for, and what audio is kept.
import { html, render } from "../common/html.js";
import { containerOf } from "../common/router.js";
import { keptAudio } from "./kept.js";
import { soundSettings } from "./sounds.js";

const view = html`<h1 class="unseen">Settings</h1>${soundSettings}${keptAudio}`;
render(view, containerOf("settings"));
