import { formatDuration } from "../../base/units.js";
import type { Turn } from "../../loops/index.js";
import { formatUsd } from "../../reports/audit/values.js";
import { utcMinute } from "../../reports/audit/wording.js";
import { type Content, card, type Html, html, remark, tag } from "../../reports/report/html.js";
import { median } from "../../reports/stats/index.js";
import { TURNS_IN_A_STRIP } from "../limits.js";
import { type Tone, type Visit, when, words } from "./layout.js";
import { dotted } from "./run-rows.js";

const TONES: Readonly<Record<Turn["outcome"], Tone>> = {
  succeeded: "good",
  failed: "bad",
  awaiting_approval: "info",
  running: "info",
  cancelled: "warn",
  missed: "warn",
  idle: "plain",
  skipped: "plain",
};
const PLOT_HEIGHT = 96;
const LEAST_HEIGHT = 4;

export const turnTag = (outcome: Turn["outcome"]): Html =>
  tag(TONES[outcome], outcome === "awaiting_approval" ? "needs approval" : outcome);

/** Columns fill from the right, the newest first. Drawn with attributes, as the page's policy forbids inline styles. */
function column(tone: string, index: number, slots: number, height: number, fullHeight: number): Html {
  const percent = (slotsWide: number) => `${((100 * slotsWide) / slots).toFixed(2)}%`;
  return html`<rect class="${tone}" x="${percent(slots - index - 0.75)}" width="${percent(0.75)}"
    y="${(fullHeight - height).toFixed(1)}" height="${height.toFixed(1)}" rx="2"/>`;
}

function tally(turns: readonly Turn[]): [Turn["outcome"], number][] {
  const counts = new Map<Turn["outcome"], number>();
  for (const { outcome, skips } of turns) counts.set(outcome, (counts.get(outcome) ?? 0) + (skips?.count ?? 1));
  return [...counts];
}

/** Height tells outcomes apart too, for those who cannot by colour. */
export function outcomeStrip(turns: readonly Turn[]): Html {
  const heights = { good: 22, info: 22, bad: 14, warn: 14, plain: 6 };
  const columns = Array.from({ length: TURNS_IN_A_STRIP }, (_, index) => {
    const tone = turns[index] && TONES[turns[index].outcome];
    return column(tone ?? "slot", index, TURNS_IN_A_STRIP, heights[tone ?? "good"], 22);
  });
  const label = tally(turns).map(([outcome, count]) => `${count} ${words(outcome)}`);
  return html`<svg class="plot" height="22" role="img" aria-label="${label.join(", ") || "No turns"}">${columns}</svg>`;
}

function plot(
  visit: Visit,
  turns: readonly Turn[],
  title: string,
  measure: (turn: Turn) => number,
  format: (value: number) => string,
) {
  const values = turns.filter(({ runId, outcome }) => runId && outcome !== "running").map(measure);
  const [most, usual] = [Math.max(0, ...values), median(values)];
  const slots = Math.max(turns.length, TURNS_IN_A_STRIP);
  const columns = turns.map((turn, index) => {
    const height = Math.max(LEAST_HEIGHT, (PLOT_HEIGHT * measure(turn)) / (most || 1));
    const drawn = html`<title>${dotted(utcMinute(turn.at), words(turn.outcome), format(measure(turn)))}</title>${column(
      TONES[turn.outcome],
      index,
      slots,
      height,
      PLOT_HEIGHT,
    )}`;
    return turn.runId
      ? html`<a href="${visit.base}/runs/${turn.runId}" tabindex="-1">${drawn}</a>`
      : html`<g>${drawn}</g>`;
  });
  const y = (PLOT_HEIGHT * (1 - usual / (most || 1))).toFixed(1);
  const [newest, oldest] = [turns[0], turns.at(-1)];
  return {
    summary: most > 0 && `median ${format(usual)} · most ${format(most)}`,
    drawing: html`<svg class="plot" height="${PLOT_HEIGHT}" role="group" aria-label="${title}">${columns}${
      values.length > 2 && html`<line x2="100%" y1="${y}" y2="${y}"/>`
    }</svg><div class="axis"><span>${turns.length >= slots && oldest && when(oldest.at)}</span>${newest && when(newest.at)}</div>`,
  };
}

export function turnPlots(visit: Visit, turns: readonly Turn[]): Content {
  const time = plot(visit, turns, "Each turn's outcome and length", ({ durationMs = 0 }) => durationMs, formatDuration);
  const cost = plot(visit, turns, "Each turn's cost", ({ usd }) => usd, formatUsd);
  const legend = tally(turns).map(([outcome, count]) => tag(TONES[outcome], `${count} ${words(outcome)}`));
  const total = formatUsd(turns.reduce((sum, { usd }) => sum + usd, 0));
  return html`<div class="pair">
    ${card("outcomes", "Outcomes", time.summary, [time.drawing, html`<div class="legend">${legend}</div>`])}
    ${card("cost", "Cost", cost.summary, [cost.drawing, remark(cost.summary ? `${total} in these turns.` : "No model usage was recorded.")])}</div>`;
}
