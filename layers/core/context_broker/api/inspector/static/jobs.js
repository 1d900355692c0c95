// Background work: what waits, what failed, and retrying it.

import { call, may } from "./api.js";
import { count, fill, h, joined, moment, number, words } from "./dom.js";
import { badge, button, failure, following, load, row, table } from "./widgets.js";

const HEADINGS = ["Kind", "Pending", "Running", "Retrying", "Failed", "Oldest"];
const RECHECK_MS = 1000;

export function mount(root) {
  const outcome = h("div", { role: "status" });
  const result = following(h("div"), "jobs");
  // The last retry, for as long as its outcome is not known.
  let awaited = null;

  function report({ pending, failures }) {
    if (!awaited) return failures.length || fill(outcome);
    const { kind, retried } = awaited;
    const hasFailed = failures.some((job) => !kind || job.kind === kind);
    const notice = hasFailed
      ? h("p.notice.bad", "The retry failed too.")
      : pending > 0 && h("p.notice.good", `${count(retried, "job")} queued again.`);
    if (hasFailed || !pending) awaited = null;
    return fill(outcome, notice);
  }
  const refresh = () =>
    load(result, async () => {
      const status = await call("jobs_status");
      report(status);
      if (awaited) setTimeout(() => result.isConnected && refresh(), RECHECK_MS);
      return draw(status, may("jobs_retry") && retry);
    });
  async function retry(kind) {
    try {
      awaited = { kind, ...(await call("jobs_retry", { kind })) };
      refresh();
    } catch (error) {
      fill(outcome, failure(error));
    }
  }
  fill(root, h("div.line", h("h1", "Jobs"), button("Refresh", refresh, "button.end")), outcome,
    result);
  return refresh;
}

function draw({ pending, failed, kinds, failures }, retry) {
  const figure = (value) => (value ? h("strong", number(value)) : h("span.muted", "0"));
  const rows = Object.values(kinds).map((each) =>
    row(
      words(each.kind),
      ...[each.pending, each.running, each.retrying, each.failed].map(figure),
      each.pending > 0 && `${number(Math.round(each.oldest_seconds))} s`,
    ),
  );
  const summary = pending || failed
    ? `${number(pending)} pending, ${number(failed)} failed.`
    : "All caught up: everything stored has been worked in.";
  return [
    h("p.muted", summary),
    failures.length > 0 && [
      h("div.line", h("h2", "Failures"),
        retry && button("Retry all", () => retry(), "button.primary.end")),
      h("ul.card.rows", failures.map((each) => failedJob(each, retry))),
    ],
    table("Jobs by kind", HEADINGS, h("tbody", rows)),
  ];
}

const failedJob = (job, retry) =>
  h(
    "li",
    h("div.line", h("strong", words(job.kind)),
      job.dead ? badge("gave up", "bad") : badge("will retry", "warn"),
      retry && button(`Retry ${words(job.kind)}`, () => retry(job.kind), "button.end")),
    h("div.text", job.error),
    h("small", joined(job.tenant, job.subject, count(job.attempts, "attempt"),
      !job.dead && job.next_try_at && `next try ${moment(job.next_try_at)}`)),
  );
