// Drawing messages, with each tool result under the call that it answers.

import { h } from "./dom.js";
import { longText, readable } from "./text.js";
import { badge } from "./widgets.js";

/** Parts that are not text are named, and never fetched. */
export function textOf({ content, role }) {
  const text = Array.isArray(content)
    ? content.map((part) => part.text ?? `[${part.type}]`).join("\n")
    : (content ?? "");
  return role === "tool" ? readable(text) : text;
}

/** Each message that is not an answered call's result, with its calls and their results. */
export function exchangesOf(messages) {
  const exchanges = [];
  let calls = [];
  for (const message of messages) {
    const answers = ({ call, result }) => !result && call.id === (message.tool_call_id || call.id);
    const answered = message.role === "tool" && calls.find(answers);
    if (answered) {
      answered.result = message;
      continue;
    }
    const own = (message.tool_calls ?? []).map((call) => ({ call }));
    if (message.role !== "tool") calls = own;
    exchanges.push({ message, calls: own });
  }
  return exchanges;
}

/** `frame(message, name, ...content)` makes a message's element. `wordsIn` gives what to mark. */
export function drawExchange({ message, calls }, frame, wordsIn = () => []) {
  const body = (each, text = textOf(each)) => text && longText(text, { words: wordsIn(each) });
  function drawCall({ call, result }) {
    const made = call.function ?? call.custom ?? {};
    const given = made.arguments ?? made.input ?? JSON.stringify(call);
    return h(
      "li.call",
      h("div.line", h("code", `→ ${made.name ?? call.type}`), h("small", call.id)),
      body(message, given),
      result ? frame(result, "div.result", body(result)) : h("small", "No result is shown here."),
    );
  }
  const callId = message.tool_call_id;
  return frame(
    message,
    "li.card",
    message.role === "tool" &&
      badge(`its call${callId ? `, ${callId},` : ""} is not shown here`, "warn"),
    body(message),
    calls.length > 0 && h("ul.calls", calls.map(drawCall)),
  );
}

/** Messages as a model gets them, which have no number and no time. */
export function drawSent(messages) {
  const frame = (message, name, ...content) =>
    h(name.replace("li.card", "div"), h("strong", message.name ?? message.role), content);
  return exchangesOf(messages).map((each) => drawExchange(each, frame));
}
