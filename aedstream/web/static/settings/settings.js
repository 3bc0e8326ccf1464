// The Settings view.
import { html, render } from "../common/html.js";
import { containerOf } from "../common/router.js";

render(html`<h1>Settings</h1>`, containerOf("settings"));
