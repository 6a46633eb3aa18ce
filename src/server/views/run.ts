import { isLive, type RunResult } from "../../journal/result.js";
import type { Digest } from "../../reports/audit/digest.js";
import { counted, formatUsd, grouped } from "../../reports/audit/values.js";
import { commitsCard } from "../../reports/report/commits.js";
import { type Content, card, code, html, line, remark, tag } from "../../reports/report/html.js";
import type { ReportModel } from "../../reports/report/model.js";
import { reportCards } from "../../reports/report/page.js";
import { triggerOf } from "../../reports/report/verdict.js";
import { commandFor, type ListName, WHOLE_LISTS } from "../../reports/report/whole-lists.js";
import { agentReportCard, fileOf } from "../../reports/report/work.js";
import type { Progress } from "../jobs.js";
import { ROWS_IN_A_WHOLE_LIST } from "../page-limits.js";
import type { Review, Risk } from "../review.js";
import { Fields, type Refused } from "./fields.js";
import { empty, facts, forgeLink, form, heading, notice, type Page, pager, type Visit, when } from "./layout.js";
import { nextStepsCard } from "./next-steps.js";
import { outcomeTag } from "./run-rows.js";

const MAX_ITEMS_OF_A_RISK = 8;

/** What a run's page shows beside the run itself. */
export interface Extras {
  readonly refused?: Refused | undefined;
  /** Hosts to grant, and requests that wait. */
  readonly questions?: Content;
}

function framed(visit: Visit, result: RunResult, current: string, body: Content): Page {
  const { id, name, state, loop, pullRequest } = result;
  const path = `/runs/${id}`;
  const views: Record<string, string> = isLive(state)
    ? {}
    : { ...(state === "awaiting_approval" ? { Review: "", Report: "/report" } : { Report: "" }), Logs: "/logs" };
  const actions = [
    loop && html`<a href="${visit.base}/loops/${encodeURIComponent(loop)}">Its loop</a>`,
    result.continues && html`<a href="${visit.base}/runs/${result.continues.run}">The run before</a>`,
    pullRequest && forgeLink(pullRequest.url, `Pull request #${pullRequest.number}`),
    current === "Review" && html`<a href="#decision" data-key="d">Go to your decision <kbd class="keys">d</kbd></a>`,
    isLive(state)
      ? visit.asker?.may("run", result.repository) &&
        form(visit, `${path}/stop`, html`<button class="bad">Stop</button>`, "Stop this run? It can be resumed.")
      : html`<nav class="switch" aria-label="Views of this run">${Object.entries(views).map(
          ([view, end]) =>
            html`<a href="${visit.base}${path}${end}" ${view === current && html`aria-current="page"`}>${view}</a>`,
        )}</nav>`,
  ];
  return {
    title: `${name} ${id}`,
    tab: "Runs",
    body: [heading(name, [outcomeTag({ ...result, expiresAt: result.approval?.expiresAt }), code(id)], actions), body],
  };
}

export function reportPage(visit: Visit, result: RunResult, model: ReportModel, { refused, questions }: Extras): Page {
  const actions = [questions, nextStepsCard(visit, result, refused)];
  return framed(
    visit,
    result,
    "Report",
    reportCards(model, { listsUrl: `${visit.base}/runs/${result.id}/all`, actions }),
  );
}

/** For a run that this server was asked for, until it has begun. */
export function waitingPage(id: string, { notices, error }: Progress): Page {
  const said = notices.flatMap((each) => ("progress" in each ? [each.progress] : [])).at(-1);
  const body = error
    ? notice("bad", `${error.message} ${error.remedy}`)
    : html`<section>${empty("It has not begun yet", said ?? "This page shows it as soon as it has.")}</section>`;
  const title = heading(error ? "Refused" : "Waiting", code(id));
  return { title: id, tab: "Runs", isLive: error === undefined, body: [title, body] };
}

export function wholeListPage(visit: Visit, result: RunResult, digest: Digest, name: ListName, offset: number): Page {
  const { rows, cutEvents } = WHOLE_LISTS[name].read(digest);
  const shown = rows.slice(offset, offset + ROWS_IN_A_WHOLE_LIST);
  const items = shown.map(
    ({ subject, detail, figure }) =>
      html`<li><div>${code(subject)}<span class="figure">${line(figure)}</span></div>${detail && html`<small>${line(detail)}</small>`}</li>`,
  );
  const linkAt = (to: number) => `${visit.base}/runs/${result.id}/all/${name}?offset=${to}`;
  return framed(visit, result, name, [
    card("all", `All ${name}`, grouped(rows.length), html`<ul class="rows">${items}</ul>`),
    pager(
      { offset, limit: ROWS_IN_A_WHOLE_LIST, shown: shown.length, total: rows.length },
      ["Previous", "Next"],
      linkAt,
    ),
    cutEvents > 0 &&
      notice(
        "warn",
        `The list was full before ${counted(cutEvents, "more event")}. \`${commandFor(result.id, name)}\` prints them all.`,
      ),
  ]);
}

export function logsPage(visit: Visit, result: RunResult, { questions }: Extras = {}): Page {
  const { id, state, startedAt, repository, trigger } = result;
  const about = facts({
    Started: when(startedAt),
    "Started by": result.startedBy && line(result.startedBy.name),
    Repository: repository && code(repository),
    Trigger: trigger && triggerOf(trigger),
  });
  return framed(visit, result, "Logs", [
    isLive(state) && html`<div class="part" data-refresh>${questions}</div>`,
    html`<section class="flush">${about}</section>`,
    html`<pre class="log" tabindex="0" role="region" aria-label="Output" data-source="${visit.base}/runs/${id}/stream"
      ${isLive(state) && "data-live"}></pre><noscript>Logs need script here. Try ${code(`mayfly logs ${id}`)}.</noscript>`,
  ]);
}

function riskOf({ tone, title, items }: Risk): Content {
  const listed = items.map((item) => html`<li>${line(item)}</li>`);
  const folded = listed.splice(MAX_ITEMS_OF_A_RISK);
  return html`<div class="risk ${tone}"><b>${title}${folded.length > 0 && ` (${grouped(items.length)})`}</b><ul>${listed}</ul>${
    folded.length > 0 && html`<details><summary>${folded.length} more</summary><ul>${folded}</ul></details>`
  }</div>`;
}

/** What the asker may do about a request. */
export interface Rights {
  readonly whyNotApprove: string | undefined;
  readonly mayReject: boolean;
}

function decisionForm(
  visit: Visit,
  id: string,
  review: Review,
  { whyNotApprove, mayReject, refused }: Rights & Extras,
): Content {
  const { commit, isExpired, isWhole } = review;
  const fields = new Fields("decision", refused);
  const mayApprove = !isExpired && whyNotApprove === undefined;
  const why = isExpired
    ? "This request has expired, so it cannot be approved. Resuming the run asks anew."
    : whyNotApprove;
  // Enter in a field presses a form's first button, so that one is disabled.
  const controls = html`<button disabled hidden></button><input type="hidden" name="commit" value="${commit}">${fields.name(visit)}
    ${fields.field("reason", { label: "Reason, for the record", rows: 2 })}
    ${!isWhole && mayApprove && html`<label class="check"><input type="checkbox" required> I have checked what is not shown</label>`}
    <div class="actions">${mayApprove && html`<button class="primary">Approve ${commit.slice(0, 7)}</button>`}
      <button class="bad" formaction="${visit.base}/runs/${id}/reject" formnovalidate>Reject</button></div>`;
  return [
    why && notice("warn", why),
    fields.problem(),
    (mayApprove || mayReject) && form(visit, `/runs/${id}/approve`, controls),
  ];
}

export function reviewPage(visit: Visit, result: RunResult, review: Review, extras: Rights & Extras): Page {
  const { id, repository, trigger, gate, spend, diff: size, steeringFiles } = result;
  const { diff, risks, purpose } = review;
  const about = facts({
    Repository: repository && code(repository),
    "Started by": result.startedBy && line(result.startedBy.name),
    [result.continues ? "Branch" : "New branch"]: code(review.branch),
    Commit: code(review.commit),
    Trigger: trigger && triggerOf(trigger),
    "Labels to set": review.labels.length > 0 && review.labels.map((label) => html`${tag("plain", label)} `),
    Cost: spend.usd > 0 && formatUsd(spend.usd),
    [review.isExpired ? "Expired" : "Expires"]: when(review.expiresAt),
  });
  const steps = gate?.steps.map(
    ({ command, exitCode }) =>
      html`<li><div>${tag(exitCode === 0 ? "good" : "bad", `exit ${exitCode}`)}${code(command)}</div></li>`,
  );
  const change = card(
    "diff",
    "Diff",
    html`${size && `${counted(size.files, "file")}, ${counted(size.lines, "line")} · `}<a
      href="${visit.base}/runs/${id}/diff">as a patch</a>`,
    diff && "files" in diff
      ? diff.files.map((file) => fileOf(file, steeringFiles.includes(file.name)))
      : remark("The diff cannot be shown."),
  );
  const decision = card("decision", "Your decision", "", [
    html`<div class="risks">${
      risks.length > 0 ? risks.map(riskOf) : html`<div class="risk good"><b>Nothing stands out</b></div>`
    }</div>`,
    decisionForm(visit, id, review, extras),
    remark(html`To undo it once approved: ${code(review.undo)}`),
  ]);
  return framed(
    visit,
    result,
    "Review",
    html`<div class="review"><div>${nextStepsCard(visit, result, extras.refused)}
      ${card("purpose", "Purpose", "", [purpose ? html`<p class="purpose">${purpose}</p>` : remark("The task has no prompt."), about])}
      ${agentReportCard(review.report, result)}${change}${commitsCard(review.commits, id)}${card("gate", "Gate", "passed in a fresh sandbox", html`<ul class="rows">${steps}</ul>`)}</div>${decision}</div>`,
  );
}
