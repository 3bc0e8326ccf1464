// Questions that wait for an answer. Each is made afresh, so it never holds an earlier answer.
import { html, render } from "./html.js";

// Resolves to the form's data, or to null if it was cancelled.
function ask(title, content, confirmButton) {
  const dialog = document.createElement("dialog");
  dialog.ariaLabel = title;
  const form = html`
    <form method="dialog" class="stack">
      <h2>${title}</h2>
      ${content}
      <div class="row">
        ${confirmButton}
        <button type="button" class="cancel" @click=${() => dialog.close()}>Cancel</button>
      </div>
    </form>
  `;
  render(form, dialog);
  document.body.append(dialog);
  dialog.showModal();
  (dialog.querySelector("input") ?? dialog.querySelector(".cancel")).focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue ? new FormData(dialog.querySelector("form")) : null);
      dialog.remove();
    };
  });
}

// verb names the button that goes ahead, such as "Delete".
export async function confirmed(title, explanation, verb) {
  const button = html`<button class="primary" value="yes">${verb}</button>`;
  return (await ask(title, html`<p>${explanation}</p>`, button)) !== null;
}

// labels are suggestions, as from loadLabels. Resolves to one of them, to a new name, or to null.
export async function askForLabel(title, labels) {
  const content = html`
    <label>
      Name
      <input name="name" list="suggestions" maxlength="100" pattern=".*\\S.*" required
        autocomplete="off" autocapitalize="none">
    </label>
    <datalist id="suggestions">
      ${labels.map(({ name }) => html`<option value=${name}></option>`)}
    </datalist>
  `;
  const data = await ask(title, content, html`<button class="primary" value="yes">Save</button>`);
  if (!data) return null;
  const typed = data.get("name").trim();
  return labels.find(({ name }) => name.toLowerCase() === typed.toLowerCase())?.label ?? typed;
}
