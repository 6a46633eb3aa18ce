import { formatBytes, formatDuration, formatUsd } from "../../base/units.js";
import { describeAudience } from "../../loops/audience.js";
import type { AddedLoop, Caps, LoopDetail, LoopStatus, LoopSummary, Turn, TurnResult } from "../../loops/index.js";
import { escapeLine, escapeText } from "../escape.js";
import type { Paint } from "../output.js";
import { describeCheck } from "./grant.js";
import { block, table } from "./layout.js";
import { summarise } from "./summary.js";

const minuteOf = (time: string) => `${time.slice(0, 16).replace("T", " ")}Z`;
const warn = (paint: Paint, warning: string) => `${paint("yellow", "warning")}: ${escapeLine(warning)}`;
const outOf = ({ used, limit }: Caps["runsPerDay"]) => `${used} of ${limit}`;
const spendOf = ({ used, limit }: Caps["usdPerDay"]) =>
  `${formatUsd(used)}${limit === null ? "" : ` of ${formatUsd(limit)}`}`;

const wakersOf = ({ schedule, timezone, event }: LoopStatus): string =>
  [schedule && `${schedule} (${timezone})`, event && `on ${event.on.join(", ")}`].filter(Boolean).join("; ") ||
  "by tick";

const outcomeOf = ({ outcome, reason }: Turn) =>
  reason === undefined || outcome === "idle" || outcome === "awaiting_approval" || reason === outcome
    ? outcome
    : `${outcome} (${reason})`;

const describeRules = (loop: LoopStatus, paint: Paint): string[] => [
  ...block(paint, "paused", [loop.paused && `since ${minuteOf(loop.paused.at)}: ${loop.paused.reason}`]),
  ...block(paint, "capped", [loop.capped]),
  ...block(paint, "wakes", [
    wakersOf(loop),
    ...(loop.event ? describeAudience(loop.event) : []),
    loop.nextSlot && `next slot ${minuteOf(loop.nextSlot)}`,
  ]),
  ...block(paint, "today", [`${outOf(loop.caps.runsPerDay)} runs, ${spendOf(loop.caps.usdPerDay)}`]),
  ...block(paint, "open", [`${outOf(loop.caps.openPullRequests)} pull requests and approvals`]),
  ...block(paint, "failures", [
    `${loop.caps.pauseAfterFailures.used} in a row; it pauses at ${loop.caps.pauseAfterFailures.limit}`,
  ]),
  ...block(paint, "task", [`${loop.task}, pinned as ${loop.sha256.slice(0, 12)} on ${minuteOf(loop.addedAt)}`]),
  ...block(paint, "repository", [loop.repository]),
  ...block(paint, "config", [loop.config]),
];

export function describeAdded(added: AddedLoop, paint: Paint): string[] {
  const heading = { added: "Added", replaced: "Replaced", unchanged: "Nothing has changed in" }[added.change];
  const runners = added.schedule ? `\`mayfly serve\` or \`mayfly loop install ${added.name}\`` : "`mayfly serve`";
  const keeping = added.schedule || added.event ? ` Keep it running with ${runners}.` : "";
  return [
    ...describeCheck(added.grant, paint),
    "",
    paint("bold", `${heading} the loop ${added.name}.`),
    ...block(paint, "changed", added.differences),
    ...describeRules(added, paint),
    ...added.warnings.map((warning) => warn(paint, warning)),
    `Try it with \`mayfly loop tick ${added.name}\`.${keeping}`,
  ];
}

export function listOfLoops(loops: readonly LoopSummary[]): string[] {
  if (loops.length === 0) return ["No loops yet. Add one with `mayfly loop add TASK`."];
  const rows = loops.map((loop) => {
    if (loop.state === "broken")
      return [loop.name, loop.state, "", "", "", "", `see \`mayfly loop show ${loop.name}\``];
    const { name, state, nextSlot, caps, turns } = loop;
    const last = turns[0] ? `${outcomeOf(turns[0])}, ${minuteOf(turns[0].at)}` : "";
    const next = nextSlot ? minuteOf(nextSlot) : "";
    return [name, state, wakersOf(loop), next, outOf(caps.runsPerDay), spendOf(caps.usdPerDay), last];
  });
  return table([["NAME", "STATE", "WAKES", "NEXT", "RUNS TODAY", "SPENT TODAY", "LAST"], ...rows]);
}

function describeMemory({ version, text, versions }: LoopDetail["memory"], paint: Paint): string[] {
  if (version === null) return [];
  const kept = versions.map((each) => [`${each.version}`, minuteOf(each.at), each.runId, formatBytes(each.bytes)]);
  return [
    paint("bold", "memory versions"),
    ...table(kept.toReversed()).map((line) => `  ${line}`),
    `${paint("bold", `memory ${version}`)} ${paint("dim", "(the agent's own words, unchecked)")}`,
    // The margin keeps the agent from writing a line that passes for one of ours.
    ...escapeText(text.trimEnd())
      .split("\n")
      .map((line) => `${paint("dim", "  │ ")}${line}`),
  ];
}

export function describeLoop(loop: LoopDetail, paint: Paint): string[] {
  const rows = loop.turns.map((turn) => [
    minuteOf(turn.at),
    outcomeOf(turn) + (turn.skips ? ` ${turn.skips.count} times` : ""),
    turn.runId ?? "",
    turn.durationMs === undefined ? "" : formatDuration(turn.durationMs),
    turn.runId ? formatUsd(turn.usd) : "",
    turn.pullRequest?.url ?? turn.message ?? "",
  ]);
  const changed = "The task's file differs from the pinned bytes, which still run. `loop add --replace` takes it.";
  return [
    `${paint("bold", loop.name)}: ${loop.state}`,
    ...describeRules(loop, paint),
    ...(loop.taskChanged ? [warn(paint, changed)] : []),
    ...(rows.length > 0 ? [paint("bold", "turns")] : []),
    ...table(rows).flatMap((line, index) => [
      `  ${line}`,
      ...(loop.turns[index]?.warnings ?? []).map((warning) => `    ${warn(paint, warning)}`),
    ]),
    ...describeMemory(loop.memory, paint),
  ];
}

export function describeTurn(turn: TurnResult, paint: Paint): string[] {
  const { result, outcome } = turn;
  const isTold = result !== undefined && outcome !== "idle";
  const detail = outcome === "idle" ? `Run ${turn.runId} found nothing to do.` : outcome === "skipped" && turn.message;
  return [
    ...(isTold ? summarise(result, paint) : []),
    `${paint("bold", turn.loop)}: ${outcomeOf(turn)}.${detail ? ` ${escapeLine(detail)}` : ""}`,
    ...turn.warnings.map((warning) => warn(paint, warning)),
  ];
}
