// Sounds that were almost reported. Confirming one saves it as an example of its label.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { html, repeat } from "../common/html.js";
import { soundIcon } from "../common/icons.js";
import { say } from "../common/toast.js";
import { clock } from "../common/words.js";

async function confirm(miss) {
  await request("api/near-misses/confirm", { id: miss.id });
  say(`Saved as an example: ${miss.name}. Train in the Teach view to use it.`);
}

function missRow(miss) {
  const time = clock(miss.began, { seconds: true });
  return html`
    <li class="row">
      ${soundIcon(miss)}
      <p class="grow">
        <strong>${miss.name}?</strong><br>
        <span class="quiet">${miss.source} · ${time}</span>
      </p>
      <button aria-label="This was one: ${miss.name} at ${time}"
        @click=${once(() => confirm(miss))}>This was one</button>
    </li>
  `;
}

export function nearMissList(misses) {
  return html`
    <details id="near-misses" class="card">
      <summary><h2>Near misses (${misses.length})</h2></summary>
      <p class="quiet">
        Sounds of the last ten minutes that were almost reported. Their audio is saved only if you
        confirm one.
      </p>
      <ul class="rows">${repeat(misses, ({ id }) => id, missRow)}</ul>
    </details>
  `;
}
