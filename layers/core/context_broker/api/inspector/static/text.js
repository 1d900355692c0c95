// Drawing stored text: cut when it is long, in its own direction, with code and JSON kept readable.

import { count, fill, h, shorten } from "./dom.js";
import { button } from "./widgets.js";

// A message may be megabytes long.
const CHARS_SHOWN = 1500;
const CODE = /(^```[^]*?^```|`[^`\n]+`)/m;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const LARGEST_INDENTED = 500_000;
// The start of a JSON object or array of strings, which may have been clipped since.
const JSON_START = /^\s*[{[][\s{[]*"/;
const ALPHABET = [..."abcdefghijklmnopqrstuvwxyz"];
const { compare } = new Intl.Collator("en", { sensitivity: "base" });

// The keys of the texts that are shown whole. They stay so when a view is drawn again.
const expanded = new Set();

/** Without case or accents, those that are a part of their letter included, as in ø. */
export const folded = (text) =>
  text.toUpperCase().toLowerCase().normalize("NFKD")
    .replace(/[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]/g, "")
    .replace(/(?![a-z])\p{sc=Latin}/gu, (own) => ALPHABET.find((c) => !compare(c, own)) ?? own);

/** The text in pieces, with each of `words` marked whatever its case and accents. */
export function marked(text, words = []) {
  if (!words.length) return text;
  const parts = words.flatMap((word) => folded(word).match(/[\p{L}\p{N}\p{M}]+/gu) ?? []);
  const wanted = new Set(parts);
  return text
    .split(/([\p{L}\p{N}\p{M}]+)/u)
    .map((part, index) => (index % 2 && wanted.has(folded(part)) ? h("mark", part) : part));
}

/** JSON with `\u5317` as the character that it stands for, unless that one could not be seen. */
const unescaped = (json) =>
  json.replace(/\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+/g, (escapes) => {
    const text = JSON.parse(`"${escapes}"`);
    return text === "\\" || /[\p{Cc}\p{Cs}\p{Bidi_Control}]/u.test(text) ? escapes : text;
  });

/** For what a program wrote, which may have JSON after a label, or be one JSON string. */
export const readable = (text) => (/^"|":/.test(text) ? unescaped(text) : text);

/** Null unless it is a JSON object or array. It works on tokens: parsing rounds long numbers. */
function indented(text) {
  if (text.length > LARGEST_INDENTED || !/^\s*[{[]/.test(text)) return null;
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const line = (step) => `\n${"  ".repeat(Math.min((depth += step), 20))}`;
  const spaced = (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return token === "," ? token + line(0) : token === ":" ? ": " : token;
  };
  return text.match(JSON_TOKEN).map(spaced).join("");
}

/** Each line takes its own direction, and code always reads from the left. */
const prose = (text, words) =>
  text.split(CODE).map((part, index) => {
    if (index % 2 === 0) return marked(part, words);
    return h(part.includes("\n") ? "pre" : "code", { dir: "ltr" }, marked(part, words));
  });

/** With `words` to mark, it is shown whole. `key` names it from one drawing to the next. */
export function longText(given, { words = [], key = given.slice(0, 200) } = {}) {
  const json = indented(given);
  const text = json || JSON_START.test(given) ? unescaped(json ?? given) : given;
  const element = h(json ? "div.text.json" : "div.text");
  function draw() {
    const isWhole = expanded.has(key) || words.length > 0 || text.length <= CHARS_SHOWN;
    const shown = isWhole ? text : shorten(text, CHARS_SHOWN);
    fill(body, json ? marked(shown, words) : prose(shown, words));
    toggle.textContent = isWhole ? "Show less" : `Show all ${count(given.length, "character")}`;
    toggle.ariaExpanded = String(isWhole);
  }
  function onclick() {
    if (!expanded.delete(key)) expanded.add(key);
    draw();
    toggle.scrollIntoView({ block: "nearest" });
  }
  const body = h("div", { dir: json && "ltr" });
  const toggle = button("", onclick, "button.link");
  toggle.dataset.focus = "whole text";
  draw();
  return fill(element, body, text.length > CHARS_SHOWN && !words.length && toggle);
}
