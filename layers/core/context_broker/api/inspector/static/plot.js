// The frame of a plot. Its labels are HTML around a stretched drawing, so any width can be read.

import { h, svg } from "./dom.js";

/** Gives the value at the top, and a function that frames shapes drawn on a square of 100. */
export function plotFrame(title, values, format, ends) {
  const most = Math.max(...values) || 1;
  const unit = 10 ** Math.floor(Math.log10(most)) / 2;
  const top = Math.ceil(most / unit) * unit;
  const box = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  const grid = [0, 50, 100].map((y) => svg("line.grid", { x1: 0, x2: 100, y1: y, y2: y }));
  const framed = (...shapes) =>
    h(
      "figure.card.plot",
      h("figcaption", title),
      h("small.scale", [top, top / 2, 0].map((value) => h("span", format(value)))),
      svg("svg", { ...box, role: "img", "aria-label": title }, grid, shapes),
      h("small.axis", ends.map((text) => h("span", text))),
    );
  return { top, framed };
}
