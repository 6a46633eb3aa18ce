import { formatDuration } from "../../base/units.js";
import { isLive } from "../../journal/result.js";
import { counted, formatUsd, grouped, repositoryPath } from "../../reports/audit/values.js";
import type { RunPage, RunSummary } from "../../reports/listing/index.js";
import { type Content, code, type Html, html, line, tag } from "../../reports/report/html.js";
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

type Row = RunPage["runs"][number];

/** Its last two parts, such as `acme/app`. */
const shortRepository = (location: string) =>
  location
    .replace(/\.git\/?$/, "")
    .split(/[/:]/)
    .slice(-2)
    .join("/");

function hitsOf({ hits = [], hitCount = 0 }: Row): Content {
  const items = hits.map(
    ({ text, how, cachedBy }) =>
      html`<li>${tag(how === "denied" ? "bad" : "plain", how)} ${code(repositoryPath(text) ?? text)}${cachedBy && html` in the set-up cached by ${code(cachedBy)}`}</li>`,
  );
  const more = hitCount > hits.length && html`<li>and ${grouped(hitCount - hits.length)} more</li>`;
  return hits.length > 0 && html`<ul class="hits">${items}${more}</ul>`;
}

function rowOf({ base }: Visit, run: Row): Html {
  const { id, name, state, trigger, agent, attempts, denials, pullRequest, branch, startedAt, workMs, usd } = run;
  const about = dotted(
    run.repository && shortRepository(run.repository),
    trigger ? words(trigger) : run.loop ? "loop" : run.startedBy,
    run.hits && (trigger || run.loop) && run.startedBy,
    agent !== "command" && agent,
    attempts > 1 && counted(attempts, "attempt"),
    denials > 0 && `${grouped(denials)} denied`,
    pullRequest ? `pull request #${pullRequest.number}` : branch,
  );
  const cost = dotted(!isLive(state) && formatDuration(workMs), usd > 0 && formatUsd(usd));
  return html`<li>${outcomeTag(run)}<div><a class="main" href="${base}/runs/${id}">${line(name)}</a>${code(id)}
    <small>${about}</small></div><div class="figure">${when(startedAt)}<small>${cost}</small></div>${hitsOf(run)}</li>`;
}

export const runList = (visit: Visit, runs: readonly Row[]): Html =>
  html`<ul class="list">${runs.map((run) => rowOf(visit, run))}</ul>`;

/** Runs as they are now, by id. A loop's history and a delivery say only how a run stood when they last looked. */
export type CurrentRuns = ReadonlyMap<string | undefined, RunSummary>;
