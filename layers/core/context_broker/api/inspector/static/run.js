// A run, step by step: the window's size and cost beside those of the whole history.

import { call, conversationOf } from "./api.js";
import { count, h, number, svg, toMessage } from "./dom.js";
import { plotFrame } from "./plot.js";
import { disclosure, empty, loading, notices, row, table } from "./widgets.js";
import { workbench } from "./workbench.js";

const STEPS = 200;
const HEADINGS = ["Step", "After message", "Window", "Whole history", "Window's cost",
  "Whole history's cost", "Compacted"];
const DEARER = "Here the window costs more than the whole history. Any memory that it adds is " +
  "paid for, and each change to its earlier part misses the prompt cache. The saving comes when " +
  "a run grows to many times the budget.";

export function runPane(state) {
  let drawn = {};
  async function draw(window) {
    // A replay is much work, so another conversation's change does not repeat it.
    const subject = JSON.stringify([window, await conversationOf(state.id)]);
    if (subject !== drawn.subject) drawn = { subject, content: await replay(state.id, window) };
    return drawn.content;
  }
  return loading(() => workbench(state, draw, { takesQuery: false }));
}

async function replay(id, window) {
  const asked = { context_window_id: window, replay_steps: STEPS, peek: true };
  const { replay: found, max_token_budget: budget } = await call("conv_retrieve_context", asked);
  const { steps } = found;
  if (steps.length < 2) return empty("Too short to plot", "A run needs two replies of the model.");
  const total = (name) => steps.reduce((sum, step) => sum + step[name], 0);
  const share = Math.round((100 * total("cost")) / total("history_cost"));
  const line = (step, index) =>
    row(
      String(index + 1),
      h("a", toMessage({ at: step.sequence_number }), `#${step.sequence_number}`),
      ...[step.tokens, step.history_tokens, step.cost, step.history_cost].map(number),
      step.compacted && "yes",
    );
  return [
    found.has_earlier && notices([`These are the newest ${steps.length} steps.`]),
    h("p.usage", { role: "status" }, h("strong", `${number(share)}%`),
      " of the whole history's cost, over ",
      `${count(steps.length, "step")} with `,
      count(steps.filter((step) => step.compacted).length, "compaction")),
    share > 100 && h("p.muted.hint", DEARER),
    h("p.line.legend", h("span.own", "Window"), h("span.whole", "Whole history"),
      h("span.compaction", "Compaction")),
    plot(`Size in tokens, with a budget of ${number(budget)}`, steps, "tokens", "history_tokens"),
    plot("Cost with a prompt cache, in tokens at the plain price", steps, "cost", "history_cost"),
    h("p.muted.hint", "Each window is built again from what is stored now, so this is no bill. " +
      `What repeats the start of the step before costs ${found.read_price} a token, ` +
      `and the rest ${found.write_price}.`),
    disclosure("details.aside", `steps ${id}`, "The figures", () =>
      table("Steps", HEADINGS, h("tbody", steps.map(line)))),
  ];
}

function plot(title, steps, own, whole) {
  const values = steps.flatMap((step) => [step[own], step[whole]]);
  const { top, framed } = plotFrame(title, values, number, ["step 1", `step ${steps.length}`]);
  const x = (index) => (100 * index) / (steps.length - 1);
  const points = (name) => steps.map((step, n) => `${x(n)},${100 - (100 * step[name]) / top}`);
  const upright = (n) => ({ x1: x(n), x2: x(n), y1: 0, y2: 100 });
  return framed(
    steps.map((step, n) => step.compacted && svg("line.compaction", upright(n))),
    svg("polyline.whole", { points: points(whole).join(" ") }),
    svg("polyline.own", { points: points(own).join(" ") }),
  );
}
