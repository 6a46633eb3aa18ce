import { formatBytes, formatDuration } from "../../base/units.js";
import type { Digest, PhaseRow } from "../audit/digest.js";
import { type HostRow, wasReached } from "../audit/hosts.js";
import type { Listed } from "../audit/tally.js";
import { counted, formatUsd, grouped } from "../audit/values.js";
import { deniedCount, omissionOf, sizeOf, spendRemarksOf, trafficOf, usageOf } from "../audit/wording.js";
import { bar, type Content, card, code, type Html, html, line, notShown, remark, tag } from "./html.js";
import { MAX_TABLE_ROWS } from "./limits.js";

/** The rest of a list is there, but folded. */
const MAX_UNFOLDED_ROWS = 8;
const FAILED_STAGES: Readonly<Record<string, string>> = {
  gate_failed: "gate",
  agent_failed: "agent",
  policy_violation: "check",
  publish_refused: "publish",
};

function listOf<Row>(list: Listed<Row>, itemOf: (row: Row) => Content, whenEmpty?: string): Content {
  if (list.rows.length === 0) return remark(whenEmpty);
  const items = list.rows.slice(0, MAX_TABLE_ROWS).map((row) => html`<li>${itemOf(row)}</li>`);
  const folded = items.splice(MAX_UNFOLDED_ROWS);
  const omission = omissionOf(list, MAX_TABLE_ROWS);
  return html`<ul class="rows">${items}</ul>${
    folded.length > 0 &&
    html`<details class="rest"><summary>${folded.length} more</summary><ul class="rows">${folded}</ul></details>`
  }${remark(omission && `Not shown: ${omission.replace("and ", "")}.`)}`;
}

const activityOf = ({ files, programs, requests, denied }: PhaseRow) =>
  [
    programs > 0 && counted(programs, "program"),
    files > 0 && counted(files, "file event"),
    requests > 0 && counted(requests, "request"),
    denied > 0 && `${grouped(denied)} denied`,
  ]
    .filter(Boolean)
    .join(" · ");

export function timelineCard({ result, phases }: Digest): Html {
  const timings = result?.timings.slice(0, MAX_TABLE_ROWS) ?? [];
  const totalMs = timings.reduce((sum, { durationMs }) => sum + durationMs, 0);
  const failed = result?.reason === "setup_failed" ? timings.at(-1)?.stage : FAILED_STAGES[result?.reason ?? ""];
  let elapsedMs = 0;
  const rows = timings.map(({ stage, durationMs }, index) => {
    const turns = timings.filter((each) => each.stage === stage).length;
    const isLast = index === timings.findLastIndex((each) => each.stage === stage);
    const phase = phases.rows.find((row) => row.phase === stage);
    const drawn = bar(
      stage === failed && isLast ? "bad" : phase ? "info" : "plain",
      elapsedMs / totalMs,
      durationMs / totalMs,
    );
    elapsedMs += durationMs;
    return html`<li class="${phase && "phase"}"><span>${line(stage)}</span>${drawn}<span>${formatDuration(durationMs)}</span>${
      isLast &&
      phase &&
      activityOf(phase) &&
      html`<small>${turns > 1 && `In all ${turns}: `}${activityOf(phase)}</small>`
    }</li>`;
  });
  return card("timeline", "Timeline", "", [
    rows.length > 0 ? html`<ol class="timeline">${rows}</ol>` : remark("No stage was timed."),
    notShown(result?.timings),
  ]);
}

function hostItem(row: HostRow, mostBytes: number): Html {
  const { host, denied, bytesUp, bytesDown } = row;
  const refusals = denied > 0 && tag("bad", denied > 1 ? `${grouped(denied)} denied` : "denied");
  if (!wasReached(row)) return html`<div>${code(host)}${refusals}</div>`;
  return html`<div>${code(host)}${refusals}<span class="figure">↑ ${formatBytes(bytesUp)} &ensp;↓ ${formatBytes(bytesDown)}</span></div>
    <div><small>${trafficOf(row)}</small>${mostBytes > 0 && bar("info", 0, (bytesUp + bytesDown) / mostBytes)}</div>
    ${row.actions?.map((action) => html`<p>${line(action)}</p>`)}`;
}

export function hostsCard({ hosts, lookedUpOnly, secrets, result }: Digest, rest: Content): Html {
  const credentials = { rows: result?.forge?.credentials ?? [], cutEvents: 0 };
  const [busiest, next] = hosts.rows.filter(wasReached);
  const mostBytes = busiest && next ? busiest.bytesUp + busiest.bytesDown : 0;
  return card("hosts", "Hosts", "", [
    listOf(hosts, (row) => hostItem(row, mostBytes), "No host was reached or asked for."),
    secrets.rows.length > 0 && html`<h3>Secrets used</h3>`,
    listOf(
      secrets,
      ({ name, host, count }) =>
        html`<div><span>${code(name)} <small>to</small> ${code(host)}</span><span class="figure">${grouped(count)}×</span></div>`,
    ),
    credentials.rows.length > 0 && html`<h3>Forge credentials</h3>`,
    listOf(
      credentials,
      ({ name, need, state }) =>
        html`<div>${code(name)}<span class="figure">${need}</span>${tag(state === "unrevoked" ? "bad" : "plain", state)}</div>`,
    ),
    lookedUpOnly.rows.length > 0 && html`<h3>Only looked up</h3>`,
    listOf(lookedUpOnly, code),
    rest,
  ]);
}

export function programsCard({ programs }: Digest, rest: Content): Html {
  const items = listOf(
    programs,
    ({ path, commandLines, count }) =>
      html`<div>${code(path)}<span class="figure">${count > 1 && `${grouped(count)}×`}</span></div>${commandLines.map(
        (text) => html`<small class="command">${line(text)}</small>`,
      )}`,
    "None recorded.",
  );
  return card("programs", "Programs", programs.rows.length > 0 && sizeOf(programs), [items, rest]);
}

export function denialsCard(digest: Digest, rest: Content): Html {
  const items = listOf(
    digest.denials,
    ({ attempt, phase, reason, suggestion, count, hasOtherPaths }) =>
      html`<div>${code(attempt)}${hasOtherPaths && html`<small>and other paths</small>`}<span class="figure">${count > 1 && `${grouped(count)}× · `}${line(phase)}</span></div>
        <p><span class="reason">${line(reason)}</span>${suggestion && html` <span class="advice">To allow it, ${line(suggestion)}</span>`}</p>`,
    "Nothing was denied.",
  );
  return card("denials", "Denials", deniedCount(digest) > 0 && grouped(deniedCount(digest)), [items, rest]);
}

export function spendCard(digest: Digest): Html {
  const remarks = spendRemarksOf(digest);
  const items = listOf(
    digest.models,
    (row) =>
      html`<div>${code(row.model)}<span class="figure">${formatUsd(row.usd)}</span></div><small>${usageOf(row)}</small>`,
    remarks.length === 0 ? "No model usage was recorded." : undefined,
  );
  return card("spend", "Spend", "", [items, remarks.map(remark)]);
}
