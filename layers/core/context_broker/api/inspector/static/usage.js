// Calls to models: their tokens and cost by day, user, purpose, conversation or model.

import { call, conversationOf, knownUsers, may, me } from "./api.js";
import {
  address, changing, count, dollars, fill, h, joined, number, remember, svg, words,
} from "./dom.js";
import { plotFrame } from "./plot.js";
import {
  button, choice, empty, field, figures, filters, following, load, notices, paged, row, table, tabs,
  titleOf, userField,
} from "./widgets.js";

const DAY = 86_400_000;
const ROWS = 25;
const BARS = 10;
const MOST_ROWS = 10_000;
const GROUPS = {
  day: "Day", user: "User", purpose: "Purpose", conversation: "Conversation", model: "Model",
};
const PERIODS = ["7", "30", "90", "365"];
const COLOURS = ["blue", "amber", "teal", "plum", "olive", "rose", "sky", "brown", "slate"];
const COLUMNS = {
  requests: "Calls", input_tokens: "Tokens in", cached_input_tokens: "Of them cached",
  memory_tokens: "Memory added", output_tokens: "Tokens out",
};
const MEASURES = {
  cost: { title: "Cost", of: (each) => each.known_cost, format: dollars },
  tokens: { title: "Tokens", of: (each) => each.input_tokens + each.output_tokens, format: number },
};

const sum = (rows, of) => rows.reduce((total, each) => total + of(each), 0);
const dayName = (day) =>
  new Date(day).toLocaleDateString([], { dateStyle: "medium", timeZone: "UTC" });

export async function mount(root) {
  const users = await knownUsers();
  return (given) => {
    const by = Object.hasOwn(GROUPS, given.by) ? given.by : "day";
    const state = { ...given, by, days: PERIODS.includes(given.days) ? given.days : "30" };
    const result = following(h("div"), "conversations", "jobs");
    function apply(values) {
      remember(values);
      Object.assign(state, values);
      load(result, () => report(state));
    }
    const periods = PERIODS.map((days) => [days, `Last ${days} days`]);
    const form = filters(
      apply,
      field("Period", choice("days", periods, state.days)),
      userField(state.user, users, "Everyone"),
      field("Plot", choice("plot", [["", "Cost"], ["tokens", "Tokens"]], state.plot)),
    );
    fill(root, h("div.line", h("h1", "Usage"), button("Refresh", () => apply(), "button.end")),
      form, tabs("Usage", "by", GROUPS, by), result);
    apply();
  };
}

async function report({ by, days: period, user, plot }) {
  const days = Array.from({ length: period }, (_, n) =>
    new Date(Date.now() - (period - 1 - n) * DAY).toISOString().slice(0, 10));
  const asked = { date_from: days[0], user_id: me.user_id ?? user, limit: MOST_ROWS };
  const get = (...groups) => call("usage_get", { ...asked, group_by: groups });
  const [{ rows: [total] }, { rows, has_more: isCut }, daily] =
    await Promise.all([get(), get(by), by === "day" && get("day", "purpose")]);
  if (!total) {
    return empty("No calls to a model in this period",
      "Each turn through the proxy is counted here, and so is the broker's own work.");
  }
  const measure = MEASURES[plot === "tokens" || !total.known_cost ? "tokens" : "cost"];
  if (by === "day") rows.reverse();
  else rows.sort((a, b) => measure.of(b) - measure.of(a));

  // A name may take a call, so only the rows that are drawn get theirs.
  async function fetchPage(seen) {
    const page = rows.slice(seen.length, seen.length + ROWS);
    await Promise.all(page.map(async (each) => (each.label = await LABELS[by](each))));
    return { rows: page, has_more: seen.length + ROWS < rows.length };
  }
  const body = h("tbody");
  const found = await paged(body, "rows", `usage ${by}`, fetchPage, line);
  return [
    figures([
      [costOf(total), "cost"],
      [number(total.requests), "calls to models"],
      [number(total.input_tokens), `tokens in, ${number(total.cached_input_tokens)} cached`],
      [number(total.output_tokens), "tokens out"],
    ]),
    total.unpriced_requests > 0 && h("p.muted.hint",
      `The cost leaves out ${count(total.unpriced_requests, "call")} with no known price. ` +
        "Give prices in the setting usage.prices."),
    isCut && notices([`These are the ${number(rows.length)} that cost the most.`]),
    daily ? byDay(days, daily.rows, measure) : ranking(rows, by, measure),
    h("div.spending", table("Usage", [GROUPS[by], "Cost", ...Object.values(COLUMNS)], body)),
    found.more,
  ];
}

// The operator sees every tenant's rows, and can open only those of their own.
const isForeign = (each) => each.tenant !== me.tenant;

// Each gives a row's name, and the attributes of its link if it has one.
const LABELS = {
  day: (each) => [dayName(each.day)],
  purpose: (each) => [words(each.purpose)],
  model: (each) => [each.model],
  user(each) {
    const name = each.user_id ?? "No user";
    if (isForeign(each)) return [joined(name, `tenant ${each.tenant}`)];
    const isPerson = each.user_id && !each.user_id.startsWith("space:");
    return [name, isPerson && changing({ user: each.user_id, by: "conversation" })];
  },
  async conversation(each) {
    const id = each.conversation_id;
    const record = id && !isForeign(each) && may("conv_search") && (await conversationOf(id));
    if (!record) {
      const tenant = isForeign(each) && `tenant ${each.tenant}`;
      return [joined(id?.slice(0, 8) ?? "No conversation", tenant)];
    }
    const name = joined(record.title && record.name, titleOf(record), record.user_id);
    return [name, { href: address("conversations", { id }) }];
  },
};

const costOf = (each) =>
  each.unpriced_requests === each.requests ? "No price" : dollars(each.known_cost);

function line(each) {
  const [name, link] = each.label;
  return row(link ? h("a", link, name) : name, costOf(each),
    ...Object.keys(COLUMNS).map((column) => number(each[column])));
}

/** A column for each day, stacked by purpose. */
function byDay(days, rows, { title, of, format }) {
  const purposes = [...new Set(rows.filter(of).map((each) => each.purpose))].sort();
  const colour = (purpose) => `var(--${COLOURS[purposes.indexOf(purpose) % COLOURS.length]})`;
  const columns = days.map((day) => rows.filter((each) => each.day === day && of(each)));
  const ends = [days[0], days.at(-1)].map(dayName);
  const { top, framed } =
    plotFrame(`${title} by day, in UTC`, columns.map((each) => sum(each, of)), format, ends);
  const width = 100 / days.length;
  const bars = columns.map((column, n) => {
    let y = 100;
    return column.toSorted((a, b) => a.purpose.localeCompare(b.purpose)).map((each) => {
      const height = (100 * of(each)) / top;
      const box = { x: (n + 0.1) * width, width: 0.8 * width, y: (y -= height), height };
      return svg("rect", { ...box, style: { fill: colour(each.purpose) } },
        svg("title", joined(dayName(each.day), words(each.purpose), format(of(each)))));
    });
  });
  const key = purposes.map((purpose) =>
    h("span", h("i", { style: { background: colour(purpose) } }), words(purpose)));
  return [h("p.line.key", key), framed(bars)];
}

function ranking(rows, by, { title, of, format }) {
  const most = of(rows[0]) || 1;
  const bar = (each) => [
    h("bdi", each.label[0]),
    h("div.track", of(each) > 0 && h("i", { style: { width: `${(100 * of(each)) / most}%` } })),
    h("span.figure", format(of(each))),
  ];
  const caption = `${title} by ${by}${rows.length > BARS ? `, the first ${BARS}` : ""}`;
  return h("figure.card.ranking", h("figcaption", caption), rows.slice(0, BARS).map(bar));
}
