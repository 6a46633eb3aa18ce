// What a person can do with a run that has stopped.
import { formatBytes, formatDuration } from "../../base/units.js";
import { hasExpired, isResumable } from "../../engine/resume/claim.js";
import type { RunResult } from "../../journal/result.js";
import { formatUsd, grouped } from "../../reports/audit/values.js";
import { type Content, card, html } from "../../reports/report/html.js";
import { Fields, type Refused } from "./fields.js";
import { form, type Visit } from "./layout.js";

type Budget = RunResult["budgets"][string];

const BUDGET_LABELS: Readonly<Record<string, string>> = {
  time: "Time",
  attempts: "Attempts",
  requests: "Requests",
  upload: "Upload",
  tokens: "Tokens",
  usd: "Dollars",
  diffFiles: "Changed files",
  diffLines: "Changed lines",
  diffBytes: "Size of the diff",
};

const isSize = (key: string) => key === "upload" || key === "diffBytes";

function formatAmount(key: string, amount: number): string {
  if (key === "time") return formatDuration(amount);
  return isSize(key) ? formatBytes(amount) : key === "usd" ? formatUsd(amount) : grouped(amount);
}

/** Twice what it had or used, as a task would write it. */
function suggestLimit(key: string, { limit, used }: Budget): string {
  const amount = 2 * Math.max(limit ?? 0, used);
  if (key === "time") return formatDuration(Math.ceil(amount / 1000) * 1000);
  if (isSize(key)) return `${Math.ceil(amount / 1024)}KiB`;
  return String(key === "usd" ? Math.ceil(amount * 100) / 100 : Math.ceil(amount));
}

/** A model call is refused for what it might cost, so a budget can stop a run before it is used up. */
const stoppedIt = ({ reason, message = "" }: RunResult, key: string, { limit, used }: Budget) =>
  reason === "budget_exhausted" && (message.includes(`budget.${key}`) || (key !== "attempts" && used >= (limit ?? 0)));

function resumeForm(visit: Visit, result: RunResult, refused: Refused | undefined): Content {
  const fields = new Fields("resume", refused);
  const limited = Object.entries(result.budgets).filter(([key, { limit }]) => limit !== null && key in BUDGET_LABELS);
  const inputs = (areSpent: boolean) =>
    limited
      .filter(([key, budget]) => stoppedIt(result, key, budget) === areSpent)
      .map(([key, budget]) => {
        const hint = `Used ${formatAmount(key, budget.used)} of ${formatAmount(key, budget.limit ?? 0)}.`;
        const value = areSpent ? suggestLimit(key, budget) : "";
        return html`<div>${fields.field(`budget.${key}`, { label: BUDGET_LABELS[key] ?? key, value, hint })}</div>`;
      });
  const raises = inputs(true);
  const purpose =
    result.state === "awaiting_approval"
      ? "Runs the gate again, and asks anew."
      : result.reason === "policy_violation"
        ? "Checks the same work again, which helps once the finding is waived."
        : "Goes on from where it stopped, with the work that was saved.";
  return form(visit, `/runs/${result.id}/resume`, [
    html`<p>${purpose}</p>${fields.problem()}<div class="inputs">${raises}</div>
      <details ${fields.wereRefused && "open"}><summary>Other limits</summary><div class="inputs">${inputs(false)}</div>
        <label class="check"><input type="checkbox" name="newImage"> Go on even if the image has been rebuilt</label></details>
      <button class="primary">${raises.length > 0 ? "Resume with a higher budget" : "Resume"}</button>`,
  ]);
}

function continueForm(visit: Visit, { id, branch }: RunResult, refused: Refused | undefined): Content {
  const fields = new Fields("continue", refused);
  return form(visit, `/runs/${id}/continue`, [
    html`<p>A new run on top of this one's work${branch && ", on the same branch"}.</p>`,
    fields.problem(),
    fields.field("next", { label: "What the agent is to do next", rows: 2, attributes: html`required` }),
    html`<button>Continue</button>`,
  ]);
}

const againForm = (visit: Visit, { id }: RunResult, refused: Refused | undefined): Content =>
  form(visit, `/runs/${id}/again`, [
    html`<p>The same task and prompt, from the start.</p>${new Fields("again", refused).problem()}
      <div class="actions"><button>Run again</button><a href="${visit.base}/start?from=${id}">Edit it first</a></div>`,
  ]);

export function nextStepsCard(visit: Visit, result: RunResult, refused: Refused | undefined): Content {
  const isWaiting = result.state === "awaiting_approval";
  if (!visit.asker?.may("run", result.repository) || result.repository === null) return undefined;
  if (isWaiting && !hasExpired(result)) return undefined;
  const isReport = result.reason === "reported" || (result.report !== undefined && result.commit === null);
  return card(
    "next",
    "What next",
    "",
    html`<div class="steps">${[
      (isWaiting || isResumable(result)) && resumeForm(visit, result, refused),
      !isWaiting && !isReport && result.base !== null && continueForm(visit, result, refused),
      againForm(visit, result, refused),
    ]}</div>`,
  );
}
