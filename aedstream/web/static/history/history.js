// The History view.
import { html, render } from "../common/html.js";
import { containerOf } from "../common/router.js";

render(html`<h1>History</h1>`, containerOf("history"));
