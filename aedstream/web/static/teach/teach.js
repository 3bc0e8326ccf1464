// The Teach view.
import { html, render } from "../common/html.js";
import { containerOf } from "../common/router.js";

render(html`<h1>Teach</h1>`, containerOf("teach"));
