// Exporting, printing and deleting what is shown.
import { request } from "../common/api.js";
import { once } from "../common/buttons.js";
import { confirmed } from "../common/dialogs.js";
import { html } from "../common/html.js";
import { icon } from "../common/icons.js";
import { describeLabel } from "../common/labels.js";
import { say } from "../common/toast.js";
import { counted } from "../common/words.js";
import { addressOf, choices } from "./choices.js";
import { asOf, chosenBar, shownBars, state, updateAfterChange } from "./state.js";
import { countsInWords, sayDeleted } from "./deleted.js";
import { inIsoForm, spanName } from "./times.js";

// It ends when the view was filled, so that a sound which comes meanwhile is not deleted unseen.
function shownSpan() {
  const bars = shownBars();
  const onsetsS = bars.flatMap((bar) => bar.sounds.map(({ latest }) => latest));
  const seenUntilS = Math.max(state.overview.time, ...onsetsS) + 0.002;
  return [bars[0].began, Math.min(bars.at(-1).ended, seenUntilS)];
}

async function deleteShown() {
  const { label, source } = choices();
  const [sinceS, untilS] = shownSpan();
  // A recording may begin before the first bar, which is that of its first sound.
  const isAll = choices().range === "all" && !chosenBar();
  const [since, until] = [isAll ? 0 : sinceS, untilS].map(inIsoForm);
  const range = { since, until, label: label || undefined, source: source || undefined };
  const counts = sinceS < untilS ? await request("api/delete", { ...range, dry_run: true }) : {};
  if (!Object.values(counts).some(Boolean)) {
    say("There is nothing here to delete.");
    return;
  }
  const what = label ? describeLabel(label).name : "Every sound";
  const explanation = `${what}, from ${source || "every source"}, ${spanName(sinceS, untilS)}.
    This deletes ${countsInWords(counts)} for good. Any that are marked wrong go too.`;
  const question = `Delete ${counted(counts.events, "sound")}?`;
  if (!(await confirmed(question, explanation, "Delete"))) return;
  sayDeleted(await request("api/delete", { ...range, most_events: counts.events }));
  await updateAfterChange();
}

function reportPeriods() {
  const { range } = choices();
  const isHourly = state.overview?.unit === "hour";
  if (isHourly && chosenBar()) return ["hour"];
  if (range === "tonight" || range === "last-night") return ["night", "hour"];
  return isHourly ? ["hour", "night"] : ["day", "night"];
}

function reportLink(by) {
  return html`
    <a class="button" href=${addressOf("report", { by })} target="_blank">
      ${icon("printer")}Report by ${by}
    </a>
  `;
}

// The links are made from the choices, and so are right before the list has caught up.
export function actions() {
  return html`
    <div class="actions" role="group" aria-label="What is shown">
      <a class="button" href=${addressOf("export", { as_of: asOf() })} download>
        ${icon("download")}Export
      </a>
      ${reportPeriods().map(reportLink)}
      <button ?disabled=${state.isOutdated} @click=${once(deleteShown)}>
        ${icon("trash-2")}Delete these
      </button>
    </div>
  `;
}
