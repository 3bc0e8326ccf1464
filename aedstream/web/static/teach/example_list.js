// One label's examples, each to be heard or deleted.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { confirmed } from "../common/dialogs.js";
import { html, repeat } from "../common/html.js";
import { icon } from "../common/icons.js";
import "../common/player.js";
import { when } from "../common/words.js";

async function remove({ folder, name, is_learnt }, title) {
  const forgetting = is_learnt === false ? "" : " The model forgets it when you next train.";
  const explanation = `Its audio cannot be brought back.${forgetting}`;
  if (await confirmed(`Delete ${title}?`, explanation, "Delete")) {
    await request("api/examples/delete", { folder, name });
  }
}

function exampleRow(group, example, index) {
  const { folder, name, saved, is_learnt } = example;
  const title = `example ${index + 1} of “${group.name}”`;
  const isWaiting = group.can_learn && is_learnt === false;
  return html`
    <li class="row">
      <p class="grow">
        Example ${index + 1}<br>
        <small class="quiet">${when(saved)}${isWaiting ? " · not learnt yet" : ""}</small>
      </p>
      <play-button src="api/examples/audio?${new URLSearchParams({ folder, name })}"
        label=${title}></play-button>
      <button class="bare" aria-label="Delete ${title}"
        @click=${once(() => remove(example, title))}>${icon("trash-2")}</button>
    </li>
  `;
}

export function exampleList(group) {
  const keyOf = ({ folder, name }) => `${folder}/${name}`;
  const row = (example, index) => exampleRow(group, example, index);
  return html`<ul class="rows examples">${repeat(group.examples, keyOf, row)}</ul>`;
}
