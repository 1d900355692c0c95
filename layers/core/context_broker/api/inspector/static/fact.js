// One fact: when it held, where it came from, and pinning, correcting or deleting it.

import { call, may } from "./api.js";
import { address, count, day, fill, h, joined, words } from "./dom.js";
import { folded } from "./text.js";
import { ask, badge, button, failure, field, reload } from "./widgets.js";

const SOURCES_SHOWN = 5;
const FORMATS = {
  year: { year: "numeric" },
  month: { year: "numeric", month: "short" },
  day: { dateStyle: "medium" },
};
const DATE_CHARS = { year: 4, month: 7, day: 10 };

// It was to begin later, and was replaced first.
const neverHeld = (fact) => Date.parse(fact.invalid_at) <= Date.parse(fact.valid_from);
export const hasEnded = (fact) => Date.parse(fact.invalid_at) <= Date.now() || neverHeld(fact);
export const isFuture = (fact) => Date.parse(fact.valid_from) > Date.now() && !neverHeld(fact);

/** A date that was named reads as it was named, in every time zone. A moment is in the reader's. */
export function dateOf(fact, edge) {
  const time = fact[edge];
  const precision = fact[`${edge}_precision`] ?? (time.includes("T00:00:00") && "day");
  if (!precision) return day(time);
  const format = { ...FORMATS[precision], timeZone: "UTC" };
  return new Date(time.slice(0, 10)).toLocaleDateString([], format);
}

/** As `knowledge_add` takes it, with the precision that it has. */
const given = (fact, edge) => fact[edge].slice(0, DATE_CHARS[fact[`${edge}_precision`]]);

function period(fact) {
  if (neverHeld(fact)) return "Replaced before it began";
  const start = fact.valid_from && dateOf(fact, "valid_from");
  const end = fact.invalid_at && dateOf(fact, "invalid_at");
  if (end) return start ? `${start} to ${end}` : `Until ${end}`;
  return start ? `${isFuture(fact) ? "From" : "Since"} ${start}` : "Its start is not known";
}

function source({ conversation_id: id, message_id: message, said_at: time }) {
  if (!message) return h("span", "added directly");
  return h("a", { href: address("conversations", { id, message }) }, `said ${day(time)}`);
}

export function describeFact(fact) {
  const sources = fact.sources.slice(0, SOURCES_SHOWN);
  const others = fact.sources.length - sources.length;
  const reader = fact.method !== "direct" && `read by ${fact.method.replace("model:", "")}`;
  const problem = h("div");
  function action(label, onclick, name = "button.link") {
    const element = button(label, onclick, name);
    element.ariaLabel = `${label}: ${fact.content}`;
    return element;
  }
  async function pin() {
    try {
      await call("knowledge_add", { memory_id: fact.id, pinned: !fact.pinned });
      await reload("knowledge");
    } catch (error) {
      fill(problem, failure(error));
    }
  }
  const pinner = action(fact.pinned ? "Unpin" : "Pin", pin);
  pinner.dataset.focus = "pin";
  return h(
    "div.fact",
    { "data-key": fact.id },
    h("div.text", fact.content, " ",
      hasEnded(fact) && badge(fact.superseded_by ? "superseded" : "ended"),
      isFuture(fact) && badge("future", "warn"),
      fact.pinned && badge("pinned", "good")),
    fact.quote && fact.quote !== fact.content && h("q.muted.text", fact.quote),
    h("small.line", h("span", joined(period(fact), fact.project, reader)),
      sources.map(source), others > 0 && `and ${count(others, "more time")}`,
      may("knowledge_add") && !hasEnded(fact) && [pinner, action("Correct", () => correct(fact))],
      may("knowledge_delete") && action("Delete", () => remove(fact), "button.link.danger")),
    problem,
  );
}

/** The correction keeps the fact's dates that are still to come, and its place in the profile. */
function correct(fact) {
  const input = h("input", { value: fact.content, dir: "auto" });
  const object = h("input", { placeholder: `Until now: ${fact.object}`, dir: "auto" });
  const pin = h("input", { type: "checkbox", checked: fact.pinned });
  const { project, topic, category, subject, predicate, id: replaces } = fact;
  const owner = fact.space ? { space: fact.space } : { user_id: fact.user_id };
  const dates = {
    valid_from: isFuture(fact) ? given(fact, "valid_from") : null,
    invalid_at: fact.invalid_at && !fact.superseded_by ? given(fact, "invalid_at") : null,
  };
  const content = [
    field("What is true", input),
    fact.object && field(`Its link in the graph, if any: ${subject} ${words(predicate)}…`, object),
    h("label.line", pin, "Pin it to the profile"),
    fact.section === "request" && h("p.notice", "Only the user's own words make a standing " +
      "request. A model is told of this correction as a fact, and is not told to follow it."),
    h("p.muted", "The old fact ends, and stays in the timeline. To leave no trace, delete it."),
  ];
  ask("Correct this fact", content, "Save", () => {
    const [text, link] = [input.value.trim(), object.value.trim()];
    const fault = faultIn(fact, text, link);
    if (fault) throw new Error(fault);
    return call("knowledge_add", {
      ...owner, project, topic, category, replaces, content: text, pinned: pin.checked, ...dates,
      ...(link && { subject, predicate, object: link }),
    });
  });
}

/** What is wrong with a correction, if anything. */
function faultIn(fact, text, link) {
  if (!text) return "Write what is true. To remove the fact, use Delete.";
  const wordsOf = (said) => folded(said).match(/[\p{L}\p{N}]+/gu) ?? [];
  const says = (name) => wordsOf(name).every((word) => folded(text).includes(word));
  const isUnchanged = text === fact.content.trim();
  if (link && !says(link) && (isUnchanged || says(fact.object))) {
    return `The link says “${link}”, and the text does not. A model reads the text, ` +
      "so change that too.";
  }
  return isUnchanged && !link && "Nothing has changed yet. Write what is true instead.";
}

function remove(fact) {
  const advice = "This cannot be undone. Its messages stay in the history, and its sentences " +
    "are no longer recalled. A fact that it ended holds again, unless this was its correction.";
  const content = [h("blockquote.text", fact.content), h("p.muted", advice)];
  ask("Delete this fact?", content, "Delete", () =>
    call("knowledge_delete", { memory_id: fact.id }));
}
