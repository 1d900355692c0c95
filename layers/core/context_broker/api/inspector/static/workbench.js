// The controls that choose a conversation's window, and fetching the one that they name.

import { call, may, me } from "./api.js";
import { fill, h, number, place, remember } from "./dom.js";
import { drawWindow } from "./layers.js";
import { PARTICIPANT, chosenWindow, describeWindow, explained, windowsOf } from "./windows.js";
import {
  button, choice, empty, field, filters, following, load, loading, notices, search,
} from "./widgets.js";

// A window is stored once it is made, so there are few to choose from.
const BUDGETS = [500, 1000, 2000, 4000, 8000, 16000, 32000, 64000, 128000];
const FOR_A_CHAT = ["knowledge-enriched", 4000];
const FOR_A_RUN = ["agent", 8000];
const LATEST_MESSAGES = 50;
const READ_ONLY = "This key cannot make windows, so it shows those that exist.";

const nearestStep = (budget) =>
  BUDGETS.reduce((best, step) => (Math.abs(step - budget) < Math.abs(best - budget) ? step : best));

export const windowPane = (state) =>
  loading(() => workbench(state, async (window, query) => {
    const context = await explained(window, { query });
    return [
      context.warnings.length > 0 && notices([context.warnings.join(" ")]),
      drawWindow(context, state.id),
    ];
  }));

async function callsTools(id) {
  const asked = { conversation_id: id, limit: LATEST_MESSAGES };
  const { messages } = may("conv_get_history") ? await call("conv_get_history", asked) : {};
  return messages?.some((each) => each.tool_calls?.length);
}

/** `draw` is given the chosen window's id, and the query for recall if it `takesQuery`. */
export async function workbench(state, draw, { takesQuery = true } = {}) {
  const [windows, isRun] = await Promise.all([windowsOf(state.id), callsTools(state.id)]);
  const mayCreate = may("conv_create_context_window");

  async function obtain(buildType, budget) {
    const whose = { conversation_id: state.id, participant_id: PARTICIPANT };
    const wanted = { ...whose, build_type: buildType, max_tokens: budget };
    const made = await call("conv_create_context_window", wanted);
    if (!windows.some((each) => each.id === made.id)) windows.push(made);
    return made;
  }

  let shown = chosenWindow(windows, state.window);
  const suitsARun = () => shown?.build_type === FOR_A_RUN[0];
  const wasOnlyTried = shown?.participant_id === PARTICIPANT && shown.id !== state.window;
  if (mayCreate && (!shown || (isRun && wasOnlyTried && !suitsARun()))) {
    shown = await obtain(...(isRun ? FOR_A_RUN : FOR_A_CHAT));
  }
  if (!shown) {
    return empty("No windows yet", "This key cannot make one. Use an agent's or an admin's key.");
  }

  const types = new Set(me.build_types);
  for (const each of windows) types.add(each.build_type);
  const picker = choice("window", []);
  const buildType = choice("build", [...types].map((name) => [name, name]));
  const slider = h("input", { type: "range", min: 0, max: BUDGETS.length - 1 });
  const budgetLabel = h("b");
  const query = search("query", state.query, "Newest turns");
  const note = h("div");
  const result = following(h("div.window"), "conversations", "knowledge", "jobs");
  let isChanged = false;

  function showBudget(budget) {
    budgetLabel.textContent = number(budget);
    slider.ariaValueText = `${budget} tokens`;
  }
  function showControls() {
    fill(picker, windows.map((each) => h("option", { value: each.id }, describeWindow(each))));
    picker.value = shown.id;
    buildType.value = shown.build_type;
    slider.value = BUDGETS.indexOf(nearestStep(shown.max_token_budget));
    showBudget(shown.max_token_budget);
    buildType.disabled = slider.disabled = !mayCreate;
    const offer = isRun && !suitsARun() && h("p.notice",
      "This conversation calls tools, and the build type agent is made for such runs.",
      button("Try agent", tryAgent));
    fill(note, mayCreate ? offer : notices([READ_ONLY]));
  }
  function tryAgent() {
    [buildType.value] = FOR_A_RUN;
    isChanged = true;
    refresh();
  }
  const refresh = () =>
    load(result, async (isCurrent) => {
      if (isChanged) {
        const wanted = () => [buildType.value, BUDGETS[slider.value]];
        const asked = wanted();
        const made = await obtain(...asked);
        // The controls have moved on, and another refresh follows.
        if (!isCurrent() || String(asked) !== String(wanted())) return [...result.children];
        [shown, isChanged] = [made, false];
        showControls();
      }
      if (place().state.id === state.id) remember({ window: shown.id });
      return draw(shown.id, query.value.trim());
    });

  query.addEventListener("input", () => remember({ query: query.value }));
  picker.addEventListener("input", () => {
    [shown, isChanged] = [windows.find((each) => each.id === picker.value), false];
    showControls();
  });
  for (const control of [buildType, slider]) {
    control.addEventListener("input", () => {
      isChanged = true;
      showBudget(BUDGETS[slider.value]);
    });
  }
  showControls();
  refresh();
  const form = filters(
    refresh,
    field("Window", picker),
    field("Build type", buildType),
    field(["Budget ", budgetLabel], slider),
    takesQuery && field("Query for recall", query),
  );
  return [form, note, result];
}
