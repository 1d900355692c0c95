// A conversation's messages, paged in both directions, each marked with its place in a window.

import { call, may } from "./api.js";
import { changing, fill, h, joined, moment, remember, toMessage } from "./dom.js";
import { drawExchange, exchangesOf } from "./exchanges.js";
import { FORMS, reasonOf } from "./layers.js";
import { chosenWindow, describeWindow, explained, windowsOf } from "./windows.js";
import {
  badge, choice, empty, field, filters, following, load, more, notices,
} from "./widgets.js";

const PAGE = 50;
const BEFORE_TARGET = 5;
const GONE =
  "That message is no longer in this conversation. It was erased, or replaced by an edit.";

export function messagesPane(state, isProxied) {
  const { id, at, message: wanted } = state;
  const read = (bounds) => call("conv_get_history", { conversation_id: id, ...bounds });
  const words = state.mark?.split(" ") ?? [];
  // A message's place in a window also changes with the summaries and the facts.
  const pane = following(h("div"), "conversations", "knowledge", "jobs");
  // What is shown lies after one sequence number, and up to another or else to the end.
  let after;
  let through = Infinity;
  let target;
  let drawnCount = 0;

  /** Shows the page within `bounds`, and the call whose results it opens with. */
  async function reachBack(bounds) {
    let [first] = (await read(bounds)).messages;
    if (first?.role === "tool") {
      const { messages } = await read({ before_sequence: first.sequence_number, limit: PAGE });
      first = messages.findLast((each) => each.role !== "tool") ?? first;
    }
    after = (first?.sequence_number ?? 1) - 1;
  }
  async function chooseRange() {
    if (wanted || at) {
      const found = await read({ message_id: wanted ?? Number(at) }).catch((error) => {
        if (error.status !== 404 && error.status !== 400) throw error;
      });
      target = found?.messages[0].sequence_number;
    }
    const near = target ?? Number(at);
    await reachBack(near > 0 ? { before_sequence: near, limit: BEFORE_TARGET } : { limit: PAGE });
    if (near > 0) through = Math.max(after + PAGE, near);
  }
  async function inRange() {
    const messages = [];
    for (let page = { has_more: true }; page.has_more; ) {
      const from = messages.at(-1)?.sequence_number ?? after;
      page = await read({ after_sequence: from, limit: 4 * PAGE });
      messages.push(...page.messages);
      // An import may add thousands at once. Those wait behind "Later messages".
      through = Math.min(through, messages[drawnCount + 4 * PAGE]?.sequence_number ?? Infinity);
      if (messages.at(-1)?.sequence_number > through) {
        // A call's results stay with it.
        const end = messages.findIndex(
          (each) => each.sequence_number > through && each.role !== "tool",
        );
        const shown = end < 0 ? messages : messages.slice(0, end);
        through = shown.at(-1)?.sequence_number ?? through;
        if (end >= 0 || page.has_more) return [shown, true];
      }
    }
    through = Infinity;
    return [messages, false];
  }
  async function earlier() {
    await reachBack({ before_sequence: after + 1, limit: PAGE });
    // The message that was first stays where it is on the screen.
    const key = pane.querySelector(".transcript > li")?.dataset.key;
    const top = () => pane.querySelector(`[data-key="${key}"]`)?.getBoundingClientRect().top;
    const before = top();
    await load(pane, draw);
    const holder = pane.closest(".pane");
    (holder?.scrollHeight > holder?.clientHeight ? holder : window).scrollBy(0, top() - before);
  }
  async function later() {
    const { messages } = await read({ after_sequence: through, limit: PAGE });
    through = messages.at(-1)?.sequence_number ?? Infinity;
    await load(pane, draw);
  }
  async function draw() {
    if (after === undefined) await chooseRange();
    const [[messages, hasLater], before, [picker, placeOf]] = await Promise.all([
      inRange(),
      after > 0 && read({ before_sequence: after + 1, limit: 1 }),
      placements(state, () => load(pane, draw)),
    ]);
    drawnCount = messages.length;
    const isGone = (wanted || at) && !messages.some((each) => each.sequence_number === target);
    const hasEarlier = before && before.messages.length > 0;
    const frame = (message, name, ...content) =>
      framed(message, name, message.sequence_number === target, placeOf(message),
        [content, message.role === "assistant" && isProxied() && why(message)]);
    const wordsIn = (message) => (message.sequence_number === target ? words : []);
    const drawn = exchangesOf(messages).map((each) => drawExchange(each, frame, wordsIn));
    return [
      isGone && notices([GONE]),
      messages.length > 0 && picker,
      hasEarlier && more("Earlier messages", earlier),
      h("ol.transcript", drawn),
      !(messages.length || isGone || hasEarlier) &&
        empty("No messages", "Store some with", "conv_store_message"),
      hasLater && more("Later messages", later),
    ];
  }
  load(pane, draw).then(() => {
    const found = pane.querySelector(".target");
    found?.focus();
    found?.querySelector("mark")?.scrollIntoView({ block: "center" });
  });
  return pane;
}

const why = ({ id }) =>
  h("small.line", h("a", toMessage({ tab: "request", message: id }), "Why this reply?"));

/** The control that chooses a window, and a function that gives a message's place in it. */
async function placements(state, redraw) {
  const maySee = may("conv_search_context_windows") && may("conv_retrieve_context");
  const windows = maySee ? await windowsOf(state.id) : [];
  const shown = chosenWindow(windows, state.window);
  if (!shown) {
    const hint = h("p.muted.hint", "No window reads this conversation yet. ",
      h("a", changing({ tab: "window" }), "Try one"),
      ", and each message will be marked with its place.");
    return [maySee && may("conv_create_context_window") && hint, () => null];
  }
  function apply({ window }) {
    remember({ window: (state.window = window) });
    redraw();
  }
  const options = windows.map((each) => [each.id, describeWindow(each)]);
  const label =
    ["Marked for the window", state.query && [", with the query ", h("b", state.query)]];
  const picker = filters(apply, field(label, choice("window", options, shown.id)));
  let places;
  try {
    places = (await explained(shown.id, { query: state.query })).explanation.placements;
  } catch (error) {
    return [[picker, notices([`The messages are not marked. ${error.message}`])], () => null];
  }
  const holds = ({ id, sequence_number: number }) => (place) =>
    place.message_id
      ? place.message_id === id
      : place.first_sequence <= number && number <= place.last_sequence;
  return [picker, (message) => places.find(holds(message))];
}

function framed(message, name, isTarget, place, content) {
  const { sequence_number: sequence, role, sender, repeat_count: repeats } = message;
  const element = h(
    isTarget ? `${name}.target` : name,
    { "data-key": message.id, "data-role": role, tabindex: isTarget && -1 },
    h(
      "div.line",
      h("strong", sender),
      sender !== role && badge(role),
      message.pinned && badge("pinned"),
      repeats > 1 && badge(`said ${repeats} times`),
      message.interrupted && badge("interrupted", "warn"),
      h("small.end", joined(`#${sequence}`, moment(message.created_at))),
    ),
  );
  const mark =
    place && h("small.line.placement", badge(...FORMS[place.form]), reasonOf(place));
  return fill(element, [...element.children], mark, content);
}
