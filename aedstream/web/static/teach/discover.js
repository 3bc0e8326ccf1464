// The sounds that keep coming, in groups to be named or ignored.
import { request } from "../common/api.js";
import { once, renderSteadily } from "../common/buttons.js";
import { connection } from "../common/connection.js";
import { html, nothing, repeat } from "../common/html.js";
import { keepFresh } from "../common/router.js";
import { say } from "../common/toast.js";
import { TIME_ZONE, counted, when } from "../common/words.js";
import { groupCard } from "./group.js";

// More would push what follows far down a phone.
const FIRST_SHOWN = 5;

export const discoverSection = document.createElement("section");
Object.assign(discoverSection, { id: "discover", className: "card stack" });
discoverSection.ariaLabel = "Sounds that keep coming";
// The daemon's last answer, and null before its first.
let found = null;
let failure = null;
let showsAll = false;

async function refresh() {
  if (!connection.now.has_store) return;
  try {
    found = await request(`api/groups?${new URLSearchParams({ timezone: TIME_ZONE })}`);
    failure = null;
  } catch (error) {
    failure = `The groups could not be read. ${error.message}`;
  }
  draw();
}

async function keepUnnamedSounds() {
  for (const source of found.unnamed_sounds.sources) {
    await request("api/settings", { source, labels: { sound: true } });
  }
  say("Unnamed sounds are now kept. Look for groups in a day or two.");
  discoverSection.querySelector(".search").focus();
}

function unnamedSoundsNote({ is_on, sources, keeps_clips }) {
  if (!keeps_clips) {
    return html`
      <p class="advice">
        Clips of unnamed sounds are not kept, so new sounds cannot be found. To keep them, add
        <code>sound</code> to <code>--clips</code> when you start aedstream.
      </p>
    `;
  }
  if (is_on || !sources.length) return nothing;
  return html`
    <div class="advice stack">
      <p>
        To find new sounds, aedstream must keep a short clip of every sound that it cannot name.
        That is off now. <strong>Those clips may hold speech that it missed.</strong> They stay on
        its machine, and you can turn "Unnamed sound" off again in Settings.
      </p>
      <p><button @click=${once(keepUnnamedSounds)}>Keep unnamed sounds</button></p>
    </div>
  `;
}

function searchState({ is_searching, searched_at, n_clips, groups }) {
  if (is_searching) return "Comparing the clips. You can leave this page meanwhile.";
  if (!searched_at) return "It has not looked yet.";
  const looked = `Last look: ${when(searched_at)}, through ${counted(n_clips, "clip")}.`;
  return groups.length ? looked : `${looked} No group to show. One needs four sounds alike.`;
}

function showAll() {
  showsAll = true;
  draw();
  discoverSection.querySelectorAll(".group")[FIRST_SHOWN].focus();
}

function groupList(groups) {
  if (!groups.length) return nothing;
  const shown = showsAll ? groups : groups.slice(0, FIRST_SHOWN);
  const more = html`
    <p><button @click=${once(showAll)}>Show ${groups.length - shown.length} more</button></p>
  `;
  return html`
    <ul class="stack">${repeat(shown, ({ id }) => id, groupCard)}</ul>
    ${shown.length < groups.length ? more : nothing}
  `;
}

function findings() {
  const search = once(() => request("api/groups/search", {}));
  return html`
    ${unnamedSoundsNote(found.unnamed_sounds)}
    <div class="row">
      <button class="search" @click=${search}>
        ${found.is_searching ? "Looking…" : "Look for groups"}
      </button>
      <p class="quiet" role="status">${searchState(found)}</p>
    </div>
    ${found.problem ? html`<p class="trouble" role="alert">${found.problem}</p>` : nothing}
    ${groupList(found.groups)}
  `;
}

function draw() {
  const content = html`
    <h2>Sounds that keep coming</h2>
    <p class="quiet">
      aedstream can group the clips that sound alike. Listen to a group, and name it to teach it.
    </p>
    ${failure ? html`<p class="trouble" role="alert">${failure}</p>` : nothing}
    ${found ? findings() : nothing}
  `;
  renderSteadily(content, discoverSection);
}

keepFresh("teach", ["history", "training", "settings"], refresh);
draw();
