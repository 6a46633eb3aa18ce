import { formatDuration } from "../../base/units.js";
import { counted, formatUsd, grouped } from "../../reports/audit/values.js";
import { bar, type Content, card, html, line, remark } from "../../reports/report/html.js";
import type { Figures, NamedFigures, Share, Stats } from "../../reports/stats/index.js";
import { lengthName, percentVerified } from "../../reports/stats/wording.js";
import type { RunFilter } from "../run-filter.js";
import { empty, heading, type Page, tile, type Visit, words } from "./layout.js";
import { linkTo, PERIODS } from "./runs.js";

const NONE = "–";
const MAX_GROUPS = 100;
const COLUMNS = [
  "Runs",
  "Idle",
  "Verified",
  "Time per result",
  "Cost per result",
  "Attempts",
  "Denials",
  "Violations",
  "Resumes",
];

const percentOf = (share: Share) => percentVerified(share) ?? NONE;
const shareCell = (share: Share) => [
  percentOf(share),
  bar(share.verified > 0 ? "good" : "track", 0, share.shareVerified ?? 0),
];

const table = (titles: readonly string[], rows: readonly Content[][]) =>
  html`<div class="scroll" tabindex="0"><table class="grid ${titles.length > 3 && "wide"}"><thead><tr>${titles.map((title) => html`<th scope="col">${title}</th>`)}</tr></thead>
    <tbody>${rows.map(([first, ...cells]) => html`<tr><th scope="row">${first}</th>${cells.map((cell, at) => html`<td data-label="${titles[at + 1]}"><span>${cell}</span></td>`)}</tr>`)}</tbody></table></div>`;

const cellsOf = ({ perVerified, ...figures }: Figures): Content[] => [
  ...[figures.runs, figures.idle].map(grouped),
  shareCell(figures),
  perVerified ? formatDuration(perVerified.ms) : NONE,
  perVerified ? formatUsd(perVerified.usd) : NONE,
  figures.meanAttempts?.toFixed(1) ?? NONE,
  ...[figures.denials, figures.violations, figures.resumes].map(grouped),
];

export function statsPage(visit: Visit, filter: RunFilter, { all, byTask, byLoop, byAgent }: Stats): Page {
  const runs = (more: Partial<RunFilter> = {}) => linkTo(visit, "/runs", { ...filter, ...more });
  const periods = [...Object.entries(PERIODS), [undefined, "All"]].map(
    ([since, label]) =>
      html`<a href="${linkTo(visit, "/stats", { ...filter, since })}" ${since === filter.since && html`aria-current="page"`}>${label}</a>`,
  );
  const title = heading("Stats", undefined, html`<nav class="switch" aria-label="Period">${periods}</nav>`);
  if (all.runs === 0) {
    const body = [
      title,
      html`<section>${empty("No runs in this period", "Figures appear with the first run.")}</section>`,
    ];
    return { title: "Stats", tab: "Stats", body };
  }
  const groups = (key: "task" | "loop" | "agent", named: readonly NamedFigures[]) => {
    const rows = named
      .slice(0, MAX_GROUPS)
      .map((each) => [html`<a href="${runs({ [key]: each.name })}">${line(each.name)}</a>`, ...cellsOf(each)]);
    return (
      rows.length > 0 &&
      card(
        key,
        `By ${key}`,
        named.length > MAX_GROUPS && `the ${MAX_GROUPS} with most runs`,
        table(["Name", ...COLUMNS], rows),
      )
    );
  };
  const lengths = all.byLength
    .filter(({ shareVerified }) => shareVerified !== null)
    .map((length) => [lengthName(length), grouped(length.verified + length.unverified), shareCell(length)]);
  const reasons = Object.entries(all.reasons).map(([state, count]) => [
    html`<a href="${runs({ state })}">${words(state)}</a>`,
    grouped(count),
  ]);
  const { medianVerified: median } = all;
  const verified = runs({ state: "completed" });
  return {
    title: "Stats",
    tab: "Stats",
    body: [
      title,
      html`<nav class="totals four" aria-label="Totals">${[
        tile(percentOf(all), `verified, of ${grouped(all.verified + all.unverified)} judged`, verified),
        tile(median ? formatDuration(median.ms) : NONE, "median time of a verified run", verified),
        tile(median ? formatUsd(median.usd) : NONE, "median cost of one", verified),
        tile(formatUsd(all.total.usd), `spent on ${counted(all.runs, "run")}`, runs()),
      ]}</nav>`,
      groups("task", byTask),
      groups("loop", byLoop),
      groups("agent", byAgent),
      html`<div class="pair">${card("lengths", "By length of run", "", table(["Length", "Runs", "Verified"], lengths))}${card(
        "reasons",
        "Why not verified",
        "",
        reasons.length > 0 ? table(["Reason", "Runs"], reasons) : remark("No run has failed."),
      )}</div>`,
      remark("Time and cost per result include the failed and idle runs that it took."),
    ],
  };
}
