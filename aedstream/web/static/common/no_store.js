// What a view says in place of the parts that need a store.
import { html } from "./html.js";

// purpose ends the sentence, as in "to keep a history".
export function needsStore(purpose) {
  return html`<p class="card">Start aedstream with <code>--store FOLDER</code> ${purpose}.</p>`;
}
