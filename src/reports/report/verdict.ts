import { formatDuration } from "../../base/units.js";
import type { RunFacts } from "../../journal/result.js";
import { durationOf } from "../../journal/result.js";
import type { Digest } from "../audit/digest.js";
import { wasReached } from "../audit/hosts.js";
import type { Listed } from "../audit/tally.js";
import { counted, formatUsd, grouped } from "../audit/values.js";
import { blindSpotsOf, deniedCount, sizeOf, spendOf, utcMinute } from "../audit/wording.js";
import { type Content, card, code, type Html, html, line, notShown, prose, remark, tag } from "./html.js";
import { MAX_TABLE_ROWS } from "./limits.js";
import type { ReportModel } from "./model.js";

const LOOKS = {
  completed: { tone: "good", path: "M7 12.5l3.3 3.3L17 9" },
  failed: { tone: "bad", path: "M8.2 8.2l7.6 7.6m0-7.6l-7.6 7.6" },
  other: { tone: "warn", path: "M12 7v6m0 4v.01" },
} as const;

export function headlineOf({ result }: Digest): string {
  const words = (result ? (result.reason ?? `still ${result.state}`) : "no verdict").replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** Our messages put commands in backticks. */
export const withCode = (text: string): Content =>
  prose(text)
    .split(/`([^`]+)`/)
    .map((part, index) => (index % 2 === 1 ? code(part) : part));

export const triggerOf = ({ kind, actor, url }: NonNullable<RunFacts["trigger"]>): Html =>
  html`${line(`${kind.replaceAll("_", " ")}${actor ? ` by ${actor}` : ""}`)} ${url && code(url)}`;

const outputsOf = ({ comment, labels = [] }: NonNullable<RunFacts["outputs"]>): Html =>
  html`${comment && code(comment)} ${labels.slice(0, MAX_TABLE_ROWS).map((label) => html`${tag("plain", label)} `)}`;

function factsOf({ result, starter }: Digest): Html {
  const took = result?.endedAt && `, took ${formatDuration(durationOf(result) ?? 0)}`;
  const commits = [result?.base, result?.commit].flatMap((id) => (id ? [id.slice(0, 12)] : []));
  const facts: Record<string, Content> = {
    Repository: result?.repository && code(result.repository),
    Branch: result?.branch && code(result.branch),
    [result?.commit ? "Commits" : "Base"]: commits.length > 0 && code(commits.join(" → ")),
    "Pull request": result?.pullRequest && code(result.pullRequest.url),
    Loop: result?.loop && line(result.loop),
    Trigger: result?.trigger && triggerOf(result.trigger),
    Posted: result?.outputs && outputsOf(result.outputs),
    "Started by": starter && line(result?.startedBy?.name ?? `${starter.user} on ${starter.machine}`),
    Started: starter && line(`${utcMinute(starter.time)}${took || ""}`),
    Sandbox:
      result &&
      line(`${result.isolation} (${result.provisioner})${result.image ? `, image ${result.image.name}` : ""}`),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return html`<dl>${known.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

export function verdictOf(digest: Digest): Html {
  const { result, problems } = digest;
  const isGood = result?.state === "completed" && problems.length === 0;
  const { tone, path } = LOOKS[isGood ? "completed" : result?.state === "failed" ? "failed" : "other"];
  const message = result ? result.message : "The journal holds no state that this Mayfly can read.";
  return html`<section id="verdict" class="${tone}">
    <div class="headline">
      <svg viewBox="0 0 24 24" aria-hidden="true"><circle cx="12" cy="12" r="12"/><path d="${path}"/></svg>
      <div><h1>${headlineOf(digest)}</h1><p>${withCode([message, result?.error?.remedy].filter(Boolean).join(" "))}</p></div>
    </div>
    ${problems.length > 0 && html`<p class="alarm"><b>The journal is not whole:</b> ${line(problems.join("; "))}. This page shows what can be read.</p>`}
    ${factsOf(digest)}
  </section>`;
}

export function totalsOf(digest: Digest): Html {
  const { hosts, files, programs } = digest;
  const { tokens, usd } = spendOf(digest);
  const denied = deniedCount(digest);
  const tile = (id: string, figure: string, label: string, tone?: string | false) =>
    html`<a href="#${id}" class="${tone}"><b>${figure}</b><span>${label}</span></a>`;
  const plural = (figure: string, noun: string) => `${noun}${figure === "1" ? "" : "s"}`;
  const reached = sizeOf({ ...hosts, rows: hosts.rows.filter(wasReached) });
  // A phase that was not traced may have done anything.
  const traced = (list: Listed<unknown>) => {
    if (digest.untracedPhases.length === 0) return sizeOf(list);
    return list.rows.length === 0 ? "?" : `${grouped(list.rows.length)}+`;
  };
  const [written, read, ran] = [traced(files.workspace.written), traced(files.workspace.read), traced(programs)];
  return html`<nav class="totals" aria-label="Totals">${[
    tile("denials", grouped(denied), "denied", denied > 0 && "bad"),
    tile("hosts", reached, `${plural(reached, "host")} reached`),
    tile("files", written, `project ${plural(written, "file")} written`),
    tile("files", read, `project ${plural(read, "file")} read`),
    tile("programs", ran, plural(ran, "program")),
    tile("spend", formatUsd(usd), counted(tokens, "token")),
  ]}</nav>`;
}

export function limitsCard({ digest, usualBlindSpots }: ReportModel): Html {
  const { particular, standing } = blindSpotsOf(digest, usualBlindSpots);
  const item = (label: string) => (text: string) =>
    html`<li><div>${tag("warn", label)}<span>${line(text)}</span></div></li>`;
  const items = [
    ...particular.map(item("not observed")),
    ...(digest.result?.unenforced ?? []).map(item("not enforced")),
    ...(digest.result?.warnings ?? []).map(item("warning")),
  ];
  return card("limits", "Not observed or enforced", "", [
    items.length > 0
      ? html`<ul class="rows">${items.slice(0, MAX_TABLE_ROWS)}</ul>`
      : remark("This run reported no gap of its own."),
    notShown(items),
    standing.length > 0 &&
      html`<h3>In any run</h3><ul class="notes">${standing.map((text) => html`<li>${line(text)}</li>`)}</ul>`,
  ]);
}
