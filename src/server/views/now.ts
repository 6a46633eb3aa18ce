import type { LoopSummary } from "../../loops/index.js";
import { formatUsd, grouped } from "../../reports/audit/values.js";
import type { RunPage, RunQuery } from "../../reports/listing/index.js";
import { card, html } from "../../reports/report/html.js";
import { figuresOf } from "../../reports/stats/index.js";
import { empty, type Page, tile, type Visit } from "./layout.js";
import { loopList, NO_LOOPS } from "./loops.js";
import { hasLapsed, runList } from "./run-rows.js";
import { linkTo, unreadableNotice } from "./runs.js";

const DAY_MS = 86_400e3;
const ROWS = 6;

/** The morning's view: what needs a person, what runs, and how the night went. */
export async function nowPage(
  visit: Visit,
  list: (query: RunQuery) => Promise<RunPage>,
  loops: readonly LoopSummary[],
  holdsRequest: (id: string) => Promise<boolean>,
): Promise<Page> {
  const sinceMs = Date.now() - DAY_MS;
  const [asking, allLive, blocked, ended, today] = await Promise.all([
    list({ states: ["awaiting_approval"] }),
    list({ states: ["live"] }),
    list({ states: ["blocked"], sinceMs, limit: ROWS }),
    list({ states: ["completed", "failed"], limit: ROWS }),
    list({ sinceMs }),
  ]);
  const some = (all: RunPage["runs"]) => ({ runs: all.slice(0, ROWS), total: all.length });
  const waiting = some(asking.runs.filter((run) => !hasLapsed(run)));
  const expired = some(asking.runs.filter(hasLapsed));
  const live = some(allLive.runs);
  const holds = await Promise.all(allLive.runs.map(({ id }) => holdsRequest(id)));
  const holding = some(allLive.runs.filter((_, at) => holds[at]));
  const needed = waiting.total + holding.total;
  const day = figuresOf(today.runs);
  const runs = (filter: { state?: string; since?: string }) => linkTo(visit, "/runs", filter);
  const listed = (id: string, title: string, { runs: rows, total }: Pick<RunPage, "runs" | "total">, href: string) =>
    total > 0 && card(id, title, total > ROWS && html`<a href="${href}">See all</a>`, runList(visit, rows));
  const stats = linkTo(visit, "/stats", { since: "24h" });
  const tiles = [
    tile(grouped(waiting.total), "to approve", runs({ state: "awaiting_approval" }), waiting.total > 0 && "info"),
    tile(grouped(live.total), "running", runs({ state: "live" })),
    tile(`${grouped(day.verified)} of ${grouped(day.verified + day.unverified)}`, "verified in 24 hours", stats),
    tile(formatUsd(day.total.usd), "spent in 24 hours", stats),
  ];
  return {
    title: needed > 0 ? `(${needed}) Now` : "Now",
    tab: "Now",
    isLive: true,
    body: [
      html`<nav class="totals four" aria-label="Totals">${tiles}</nav>`,
      unreadableNotice(ended),
      listed("holding", "A request waits for an answer", holding, runs({ state: "live" })),
      listed("waiting", "Waiting for you", waiting, runs({ state: "awaiting_approval" })),
      listed("live", "Running", live, runs({ state: "live" })),
      card("loops", "Loops", "", loops.length > 0 ? loopList(visit, loops) : NO_LOOPS),
      listed("blocked", "Blocked in the last 24 hours", blocked, runs({ state: "blocked", since: "24h" })),
      listed("expired", "Expired before anyone decided", expired, runs({ state: "awaiting_approval" })),
      listed("ended", "Latest results", ended, runs({})),
      Object.values(ended.counts).every((count) => count === 0) &&
        card(
          "ended",
          "Latest results",
          "",
          empty("No runs yet", "Each turn of a loop, and each `mayfly run`, shows up here."),
        ),
    ],
  };
}
