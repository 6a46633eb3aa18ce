import { formatDuration } from "../../base/units.js";
import { describeAudience } from "../../loops/audience.js";
import type { LoopDetail, LoopStatus, LoopSummary, Turn } from "../../loops/index.js";
import { formatUsd, grouped } from "../../reports/audit/values.js";
import { utcMinute } from "../../reports/audit/wording.js";
import { type Content, card, code, type Html, html, line, remark, tag } from "../../reports/report/html.js";
import { empty, facts, form, heading, notice, type Page, tile, type Visit, when, words } from "./layout.js";
import { outcomeStrip, turnPlots, turnTag } from "./plots.js";
import { type CurrentRuns, dotted, outcomeTag } from "./run-rows.js";
import { linkTo } from "./runs.js";

const TONES = {
  ready: "good",
  running: "info",
  paused: "warn",
  frozen: "warn",
  capped: "warn",
  broken: "bad",
} as const;
const TURN_ROWS = 12;

export const NO_LOOPS = empty(
  "No loops yet",
  "A loop is a task with a `trigger`. Draft one with `mayfly init --pattern daily-triage`, then run `mayfly loop add`.",
);

const wakingOf = ({ schedule, timezone, event }: LoopStatus) =>
  dotted(schedule && `${schedule} (${timezone})`, event && `on ${event.on.map(words).join(", ")}`) ||
  "only when ticked";

function loopRow({ base }: Visit, loop: LoopSummary): Html {
  const state = tag(TONES[loop.state], loop.state);
  const link = html`<a class="main" href="${base}/loops/${encodeURIComponent(loop.name)}">${line(loop.name)}</a>`;
  if (loop.state === "broken") return html`<li>${state}<div>${link}<small>${line(loop.problem)}</small></div></li>`;
  const { paused, nextSlot, turns, caps } = loop;
  const timing =
    nextSlot && !paused ? html`next ${when(nextSlot)}` : turns[0] ? html`woke ${when(turns[0].at)}` : "no turn yet";
  return html`<li>${state}<div>${link}<small>${line(paused?.reason ?? loop.capped ?? wakingOf(loop))}</small></div>
    ${outcomeStrip(turns)}<div class="figure"><span>${timing}</span><small>${loop.state === "running" && "up to "}${formatUsd(caps.usdPerDay.used)} today</small></div></li>`;
}

export const loopList = (visit: Visit, loops: readonly LoopSummary[]): Html =>
  html`<ul class="list loops">${loops.map((loop) => loopRow(visit, loop))}</ul>`;

export const loopsPage = (visit: Visit, loops: readonly LoopSummary[]): Page => ({
  title: "Loops",
  tab: "Loops",
  isLive: true,
  body: [heading("Loops"), html`<section>${loops.length > 0 ? loopList(visit, loops) : NO_LOOPS}</section>`],
});

function turnRow({ base }: Visit, turn: Turn, runs: CurrentRuns): Html {
  const { outcome, runId, reason, message, event, slot, at, durationMs, usd, skips } = turn;
  const waking = skips
    ? `${grouped(skips.count)} turns since ${utcMinute(skips.first)}`
    : words(event?.kind ?? (slot ? "schedule" : "tick"));
  const cause = dotted(waking, reason && words(reason));
  const run = outcome === "awaiting_approval" && runs.get(runId);
  return html`<li>${run ? outcomeTag(run) : turnTag(outcome)}<div>${runId ? html`<a class="main" href="${base}/runs/${runId}">${cause}</a>${code(runId)}` : cause}
    <small>${message && line(message)}</small></div><div class="figure">${when(at)}<small>${dotted(
      durationMs !== undefined && formatDuration(durationMs),
      usd > 0 && formatUsd(usd),
    )}</small></div></li>`;
}

function capTiles({ caps, state }: LoopStatus, href: string): Content {
  const capTile = ({ used, limit }: typeof caps.usdPerDay, label: string, format: (value: number) => string = String) =>
    tile(
      format(used),
      limit === null ? label : `of ${format(limit)} ${label}`,
      href,
      limit !== null && used >= limit && "warn",
    );
  return html`<nav class="totals four" aria-label="Caps">${[
    capTile(caps.runsPerDay, "runs today"),
    capTile(caps.usdPerDay, state === "running" ? "spent or reserved today" : "spent today", formatUsd),
    capTile(caps.openPullRequests, "open pull requests"),
    capTile(caps.pauseAfterFailures, "failures in a row"),
  ]}</nav>`;
}

export function loopPage(visit: Visit, loop: LoopDetail, current: CurrentRuns): Page {
  const { name, state, paused, turns, memory, nextSlot } = loop;
  const path = `/loops/${encodeURIComponent(name)}`;
  const runs = linkTo(visit, "/runs", { loop: name });
  const button = paused
    ? form(visit, `${path}/unpause`, html`<button class="primary">Unpause</button>`)
    : form(visit, `${path}/pause`, html`<button>Pause</button>`);
  const about = facts({
    Wakes: dotted(wakingOf(loop), ...(loop.event ? describeAudience(loop.event) : [])),
    "Next turn": nextSlot && !paused && when(nextSlot),
    Repository: code(loop.repository),
  });
  const kept = memory.versions.at(-1);
  return {
    title: name,
    tab: "Loops",
    isLive: true,
    body: [
      heading(
        name,
        tag(TONES[state], state),
        visit.asker?.may(paused ? "administer" : "run", loop.repository) && button,
      ),
      loop.capped && notice("warn", `No turn starts for now. ${loop.capped}`),
      paused &&
        notice("warn", paused.by === "failures" ? `It paused itself. ${paused.reason}` : `Paused: ${paused.reason}`),
      loop.taskChanged &&
        notice(
          "info",
          "The task's file has changed. The loop keeps its pinned copy until `mayfly loop add --replace`.",
        ),
      turns.find(({ runId }) => runId)?.warnings.map((warning) => notice("warn", warning)),
      html`<section class="flush">${about}</section>`,
      capTiles(loop, runs),
      turns.length > 0 && turnPlots(visit, turns),
      card(
        "memory",
        "Memory",
        kept && html`in the agent's own words · version ${kept.version}, ${when(kept.at)}`,
        memory.text
          ? html`<pre tabindex="0">${memory.text}</pre>`
          : remark(html`Empty. A turn leaves notes for the next in ${code("$MAYFLY_MEMORY_FILE")}.`),
      ),
      card(
        "turns",
        "Turns",
        turns.length > 0 && html`<a href="${runs}">All its runs</a>`,
        turns.length > 0
          ? html`<ul class="list">${turns.slice(0, TURN_ROWS).map((turn) => turnRow(visit, turn, current))}</ul>`
          : empty("No turn yet", `To try it now, run \`mayfly loop tick ${name}\`.`),
      ),
      card(
        "task",
        "Pinned task",
        html`added ${when(loop.addedAt)}`,
        html`<details><summary>${code(loop.sha256.slice(0, 12))}</summary><pre tabindex="0">${loop.taskText}</pre></details>`,
      ),
    ],
  };
}
