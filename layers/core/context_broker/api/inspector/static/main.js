// The shell: which view the address names, and asking for a key.

import { heldKey, identify, imported, may, me, useKey } from "./api.js";
import { watchForChanges } from "./changes.js";
import { fill, h, joined, place } from "./dom.js";
import { ask, failure, field } from "./widgets.js";

// Each is a module whose `mount(root)` gives a function that draws a state of the view. They load
// on demand, because on AWS every file is a call to a function.
// Each is offered to a key that may call the tool beside it.
const SECTIONS = {
  conversations: "conv_search",
  facts: "knowledge_list",
  documents: "doc_search",
  lessons: "trace_search",
  usage: "usage_get",
  audit: "audit_search",
  jobs: "jobs_status",
};

const main = document.querySelector("main");
const keyButton = document.querySelector("#key");
const sectionLinks = [...document.querySelectorAll(".top nav a")];
// Where the reader last was in each section.
const places = new Map();
let mounted = null;
let isLocked = false;

const offered = () => Object.keys(SECTIONS).filter((name) => may(SECTIONS[name]));

const sectionOf = (link) => link.hash.slice(1).split("?")[0];

/** Another section's link leads back to where the reader left it, and this one's to its start. */
function keepPlace() {
  places.set(place().section, location.hash);
  for (const link of sectionLinks) {
    const section = sectionOf(link);
    link.href = (!link.ariaCurrent && places.get(section)) || `#${section}`;
  }
}

async function route() {
  if (isLocked || !me.tools) return;
  const { section: named, state } = place();
  const section = Object.hasOwn(SECTIONS, named) ? named : (offered()[0] ?? "conversations");
  if (named !== section) history.replaceState(null, "", `#${section}`);
  for (const link of sectionLinks) {
    link.hidden = !offered().includes(sectionOf(link));
    link.ariaCurrent = sectionOf(link) === section ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Context Broker`;
  }
  keepPlace();
  if (mounted?.section !== section) {
    const root = h(`div.view.${section}`);
    mounted = { section, root, ready: imported(section).then((view) => view.mount(root)) };
    fill(main, root);
  }
  const { root, ready } = mounted;
  // A link that is drawn anew, such as a tab, keeps the keyboard's place.
  const focused = document.activeElement.dataset.focus;
  try {
    await (await ready)(state);
  } catch (error) {
    if (mounted?.root === root) mounted = null;
    fill(root, failure(error, route));
  }
  if (focused) root.querySelector(`[data-focus="${focused}"]`)?.focus();
}

function keyForm() {
  // A header cannot carry anything but printable ASCII.
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const content = [
    field("API key", input),
    h("p.muted", "It is kept in this tab, until you close it. An admin can make you one with ",
      h("code", "context-broker keys create"), ". The operator's own is in ",
      h("code", "operator.key"), " in the broker's data directory."),
  ];
  function onsubmit(event) {
    event?.preventDefault();
    useKey(input.value.trim());
  }
  return { content, onsubmit };
}

addEventListener("key-needed", () => {
  if (isLocked) return;
  isLocked = true;
  keyButton.hidden = !heldKey();
  const { content, onsubmit } = keyForm();
  const refusal = "The broker does not accept that key. It may be mistyped, revoked or expired.";
  fill(main, h("form.card.unlock", { onsubmit, autocomplete: "off" }, h("h1", "Enter a key"),
    heldKey() && failure(new Error(refusal)), content, h("button.primary", "Continue")));
  main.querySelector("input").focus();
});
addEventListener("hashchange", route);
addEventListener("remembered", keepPlace);
if (heldKey()) keyButton.textContent = "Forget key";
keyButton.addEventListener("click", () => {
  if (heldKey()) return useKey(null);
  const { content, onsubmit } = keyForm();
  ask("Enter a key", content, "Continue", onsubmit);
});

function showIdentity() {
  const mayWrite = ["conv_store_message", "knowledge_add", "knowledge_delete"].some(may);
  document.querySelector("#identity").textContent = joined(
    me.key_name && `key ${me.key_name}`, `tenant ${me.tenant}`, me.role, !mayWrite && "read only",
    me.user_id && `only user ${me.user_id}`, me.agent && `as agent ${me.agent}`,
    me.project && `only project ${me.project}`,
    me.expires_at && `expires ${me.expires_at.slice(0, 10)}`,
  );
}

try {
  await identify();
  showIdentity();
  route();
  watchForChanges((problem) => (document.querySelector("#staleness").textContent = problem));
} catch (error) {
  if (!isLocked) fill(main, h("div.view", failure(error, () => location.reload())));
}
