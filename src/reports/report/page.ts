import { createHash } from "node:crypto";
import { counted } from "../audit/values.js";
import { denialsCard, hostsCard, programsCard, spendCard, timelineCard } from "./activity.js";
import { commitsCard, keptCard } from "./commits.js";
import { type Content, code, Html, html, line } from "./html.js";
import type { ReportModel } from "./model.js";
import { evaluatorCard, historyCard } from "./review.js";
import { STYLE } from "./style.js";
import { filesCard } from "./tree.js";
import { headlineOf, limitsCard, totalsOf, verdictOf } from "./verdict.js";
import { type ListName, wayToTheRest } from "./whole-lists.js";
import { agentReportCard, diffCard, gateCard } from "./work.js";

/** Allows our one style sheet and the pictures that the page holds, and nothing else. A server should also send it as a header. */
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  `style-src 'sha256-${createHash("sha256").update(STYLE).digest("base64")}'`,
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
].join("; ");

/** What a server adds to a report. */
interface Served {
  readonly listsUrl: string;
  /** What a person can do next. */
  readonly actions: Content;
}

/** What goes inside `main`. Where something failed, its output comes first. */
export function reportCards(model: ReportModel, served?: Served): Html {
  const { digest } = model;
  const rest = (name: ListName) => wayToTheRest(digest, name, served?.listsUrl);
  const [gate, isFirst] = [gateCard(model), model.log?.hasFailed];
  return html`${verdictOf(digest)}${isFirst && gate}${served?.actions}${agentReportCard(model.agentReport, digest.result)}${totalsOf(digest)}${historyCard(digest)}
    <div class="pair">
      <div>${timelineCard(digest)}${hostsCard(digest, rest("hosts"))}${denialsCard(digest, rest("denials"))}</div>
      <div>${filesCard(digest.files, rest("files"))}${programsCard(digest, rest("programs"))}</div>
    </div>
    ${diffCard(model)}${commitsCard(model.commits, digest.id)}${keptCard(digest.result)}${!isFirst && gate}${evaluatorCard(digest, model.artifacts)}
    ${spendCard(digest)}${limitsCard(model)}`;
}

/** One self-contained page with no script. It reads nothing but the model, not even the clock. */
export function renderReport(model: ReportModel): string {
  const { digest } = model;
  const name = line(digest.result?.name ?? "run");
  return html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${new Html(CONTENT_SECURITY_POLICY)}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${headlineOf(digest)}: ${name} ${digest.id}</title>
    <style>${new Html(STYLE)}</style></head><body>
    <header><b>mayfly</b><span>${name}</span>${code(digest.id)}</header>
    <main>${reportCards(model)}</main>
    <footer>Drawn from ${counted(digest.events, "journal event")}. This page is not signed:
      ${code(`mayfly verify ${digest.id}`)} checks the record.</footer></body></html>`.markup;
}
