import { formatBytes, formatDuration } from "../../base/units.js";
import type { RunResult } from "../../journal/result.js";
import { counted, grouped } from "../audit/values.js";
import { type Content, card, code, type Html, html, line, remark, tag } from "./html.js";
import { MAX_TABLE_ROWS } from "./limits.js";
import type { ReportModel } from "./model.js";
import type { DiffFile } from "./patch.js";

const SIGNS = { added: "+", removed: "−", context: "", hunk: "" } as const;

export function fileOf({ name, notes, lines, added, removed, cutLines }: DiffFile, steersGate: boolean): Html {
  const rows = lines.map(
    ({ kind, number, text }) => html`<tr class="${kind}"><td>${number}<td>${SIGNS[kind]}<td>${text}</tr>`,
  );
  return html`<details class="file" open><summary>${code(name)}${steersGate && tag("warn", "steers the gate")}${notes.map(
    (note) => html`<small>${line(note)}</small>`,
  )}<span class="figure"><ins>+${grouped(added)}</ins> <del>−${grouped(removed)}</del></span></summary>
    <table>${rows}</table>${remark(cutLines > 0 && `Not shown: ${counted(cutLines, "more line")}.`)}</details>`;
}

export function agentReportCard(agentReport: ReportModel["agentReport"], result: RunResult | undefined): Content {
  if (agentReport === undefined) return undefined;
  if ("error" in agentReport) return card("report", "Report", "", remark(line(agentReport.error)));
  return card("report", "Report", "in the agent's own words", [
    html`<pre class="prose">${agentReport.text.replaceAll("\r\n", "\n")}</pre>`,
    remark(agentReport.isCut && html`It goes on in ${code(result?.report?.file ?? "")}, in the run's folder.`),
  ]);
}

export function diffCard({ digest: { id, result }, diff, agentReport }: ReportModel): Content {
  if (diff === undefined && agentReport !== undefined) return undefined;
  if (diff === undefined) return card("diff", "Diff", "", remark("The run has no commits."));
  if ("error" in diff) return card("diff", "Diff", "", remark(line(diff.error)));
  const isCut = diff.isCut || diff.files.some(({ cutLines }) => cutLines > 0);
  return card(
    "diff",
    "Diff",
    result?.diff && `${counted(result.diff.files, "file")}, ${counted(result.diff.lines, "line")}`,
    [
      diff.files.map((file) => fileOf(file, result?.steeringFiles.includes(file.name) ?? false)),
      remark(diff.files.length === 0 && "The commits change nothing."),
      remark(isCut && html`This is not the whole diff. ${code(`mayfly diff ${id}`)} prints it.`),
    ],
  );
}

function outputOf({ digest: { id }, log }: ReportModel): Content {
  if (log === undefined) return undefined;
  return [
    log.failureLines && html`<h3>What looks like the failure</h3><pre class="failure">${log.failureLines}</pre>`,
    (log.phase !== "gate" || log.failureLines) && html`<h3>Output of the ${log.phase} phase</h3>`,
    remark(
      log.cutBytes > 0 &&
        html`The first ${formatBytes(log.cutBytes)} is not shown. ${code(`mayfly logs ${id}`)} prints it.`,
    ),
    log.text === ""
      ? remark("Nothing was printed.")
      : html`<pre class="end ${log.failureLines && "short"}" tabindex="0"><span>${log.text}</span></pre>`,
  ];
}

export function gateCard(model: ReportModel): Html {
  const gate = model.digest.result?.gate;
  const steps = gate?.steps.slice(0, MAX_TABLE_ROWS).map(
    ({ command, exitCode, durationMs }) =>
      html`<li><div>${tag(exitCode === 0 ? "good" : "bad", `exit ${exitCode}`)}${code(command)}<span
        class="figure">${formatDuration(durationMs)}</span></div></li>`,
  );
  if (model.log?.hasFailed && model.log.phase !== "gate" && gate === undefined)
    return card("gate", "What failed", "no gate came to a result", outputOf(model));
  return card("gate", "Gate", gate && `${gate.passed ? "passed" : "failed"} in a fresh sandbox`, [
    gate ? html`<ul class="rows">${steps}</ul>` : remark("No gate came to a result."),
    remark(gate && gate.steps.length > MAX_TABLE_ROWS && `Only the first ${MAX_TABLE_ROWS} commands are shown.`),
    outputOf(model),
  ]);
}
