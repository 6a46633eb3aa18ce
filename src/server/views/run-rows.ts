import { formatDuration } from "../../base/units.js";
import { isLive } from "../../journal/result.js";
import { counted, formatUsd } from "../../reports/audit/values.js";
import type { RunSummary } from "../../reports/listing/index.js";
import { code, type Html, html, line, tag } from "../../reports/report/html.js";
import { outcomeOf } from "../../reports/stats/index.js";
import { type Visit, when, words } from "./layout.js";

/** Its request for approval has expired, so it can only be rejected, or resumed to ask anew. */
export const hasLapsed = ({ expiresAt }: Pick<RunSummary, "expiresAt">): boolean =>
  Date.parse(expiresAt ?? "") <= Date.now();

export function outcomeTag(run: Pick<RunSummary, "state" | "reason" | "loop" | "expiresAt">): Html {
  const { state, reason } = run;
  if (isLive(state)) return html`<span class="tag info live">${state}</span>`;
  if (state === "awaiting_approval")
    return hasLapsed(run) ? tag("warn", "request expired") : tag("info", "needs approval");
  if (outcomeOf(run) === "idle") return tag("plain", "idle");
  return tag(state === "completed" ? "good" : state === "failed" ? "bad" : "warn", words(reason ?? state));
}

export const dotted = (...parts: (string | false | null | undefined)[]): string =>
  line(parts.filter(Boolean).join(" · "));

function rowOf({ base }: Visit, run: RunSummary): Html {
  const { id, name, state, trigger, agent, attempts, denials, pullRequest, branch, startedAt, workMs, usd } = run;
  const about = dotted(
    trigger ? words(trigger) : run.loop ? "loop" : "by hand",
    agent !== "command" && agent,
    attempts > 1 && counted(attempts, "attempt"),
    denials > 0 && `${denials} denied`,
    pullRequest ? `pull request #${pullRequest.number}` : branch,
  );
  const cost = dotted(!isLive(state) && formatDuration(workMs), usd > 0 && formatUsd(usd));
  return html`<li>${outcomeTag(run)}<div><a class="main" href="${base}/runs/${id}">${line(name)}</a>${code(id)}
    <small>${about}</small></div><div class="figure">${when(startedAt)}<small>${cost}</small></div></li>`;
}

export const runList = (visit: Visit, runs: readonly RunSummary[]): Html =>
  html`<ul class="list">${runs.map((run) => rowOf(visit, run))}</ul>`;
