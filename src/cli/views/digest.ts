import { formatBytes, formatDuration } from "../../base/units.js";
import type { RunResult } from "../../journal/result.js";
import { durationOf } from "../../journal/result.js";
import type { Digest, Starter } from "../../reports/audit/digest.js";
import type { FileRow } from "../../reports/audit/files.js";
import { wasReached } from "../../reports/audit/hosts.js";
import type { Listed } from "../../reports/audit/tally.js";
import { clip, counted, formatUsd, grouped, repositoryPath } from "../../reports/audit/values.js";
import {
  blindSpotsOf,
  omissionOf,
  sizeOf,
  spendRemarksOf,
  trafficOf,
  usageOf,
  utcMinute,
} from "../../reports/audit/wording.js";
import { TRACE_BLIND_SPOTS } from "../../sandbox/blind-spots.js";
import { escapeLine } from "../escape.js";
import type { Paint } from "../output.js";
import { block } from "./layout.js";

const MAX_ROWS_SHOWN = 12;
const MAX_NAMES_SHOWN = 24;
const MAX_OUTSIDE_ROWS_SHOWN = 4;
const MAX_LINE_CHARACTERS = 300;
const WRAP_COLUMNS = 100;

type Line = string | false | undefined;

function some<Row>(list: Listed<Row>, describe: (row: Row) => Line | Line[], most = MAX_ROWS_SHOWN): Line[] {
  return [...list.rows.slice(0, most).flatMap(describe), omissionOf(list, most)];
}

/** As many to a line as fit. */
function names<Row>(list: Listed<Row>, nameOf: (row: Row) => string): string[] {
  const lines: string[] = [];
  for (const name of some(list, nameOf, MAX_NAMES_SHOWN).filter((each) => typeof each === "string")) {
    const last = lines.pop();
    if (last === undefined) lines.push(name);
    else if (last.length + name.length < WRAP_COLUMNS) lines.push(`${last}, ${name}`);
    else lines.push(`${last},`, name);
  }
  return lines;
}

const times = (count: number) => (count > 1 ? ` (${grouped(count)} times)` : "");
const shortPath = ({ path }: FileRow) => repositoryPath(path) ?? path;

function filesOf({ files }: Digest, use: "read" | "written"): Line[] {
  const describe = (row: FileRow) => `${shortPath(row)}${row.isGone ? " (removed)" : ""}`;
  const [tooling, system] = [files.tooling[use], files.system[use]];
  const named = use === "written" ? system.rows.slice(0, MAX_OUTSIDE_ROWS_SHOWN).map(describe).join(", ") : "";
  const examples = named && `${system.rows.length > MAX_OUTSIDE_ROWS_SHOWN ? ", such as" : ":"} ${named}`;
  return [
    ...names(files.workspace[use], describe),
    tooling.rows.length > 0 && `${sizeOf(tooling)} in .git and in installed packages`,
    system.rows.length > 0 && `${sizeOf(system)} outside the workspace${examples}`,
  ];
}

function hostsOf({ hosts }: Digest): Line[] {
  const reached = { ...hosts, rows: hosts.rows.filter(wasReached) };
  const width = Math.max(0, ...reached.rows.slice(0, MAX_ROWS_SHOWN).map(({ host }) => host.length));
  return some(reached, (row) => [
    `${row.host.padEnd(width)}  ${trafficOf(row)}, ↑${formatBytes(row.bytesUp)} ↓${formatBytes(row.bytesDown)}`,
    ...(row.actions ?? []).map((action) => `  ${action}`),
  ]);
}

export function verdictOf(result: RunResult | undefined, paint: Paint): string {
  if (result === undefined) return paint("yellow", "unknown");
  const colour = result.state === "completed" ? "green" : result.state === "failed" ? "red" : "yellow";
  return paint(colour, result.reason ?? result.state);
}

export const describeStarter = (starter: Starter, identity: RunResult["startedBy"]): string =>
  `${utcMinute(starter.time)} by ${identity?.name ?? `${starter.user} on ${starter.machine}`}`;

/** What a run touched, on about one screen. */
export function describeDigest(digest: Digest, paint: Paint): string[] {
  const { id, result, starter } = digest;
  const section = (label: string, lines: readonly Line[], otherwise?: string) => {
    const kept = lines.filter((line) => typeof line === "string").map((line) => clip(line, MAX_LINE_CHARACTERS));
    return block(paint, label, kept.length > 0 ? kept : [otherwise]);
  };
  const took = result?.endedAt && formatDuration(durationOf(result) ?? 0);
  const facts = [result ? `${result.name} ${id}` : id, result && `${result.isolation} (${result.provisioner})`, took];
  const message = result ? result.message : "The journal holds no state that this Mayfly can read.";
  const { particular, standing } = blindSpotsOf(digest, TRACE_BLIND_SPOTS);
  const noFiles = digest.untracedPhases.length > 0 ? "none recorded" : "none";
  return [
    `${paint("bold", verdictOf(result, paint))}${message ? `: ${escapeLine(message)}` : ""}`,
    ...section("run", [facts.filter(Boolean).join(", ")]),
    ...section("started", [starter && describeStarter(starter, result?.startedBy)]),
    ...section("repository", [result?.repository ?? undefined]),
    ...section("commit", [result?.commit ? `${result.commit}${result.branch ? ` on ${result.branch}` : ""}` : false]),
    ...section(
      "history",
      some(
        digest.history,
        ({ time, attempt, text }) => `${time.slice(11, 19)} attempt ${attempt}: ${text}`,
        2 * MAX_ROWS_SHOWN,
      ),
    ),
    ...section(
      "evidence",
      (result?.evaluation?.artifacts ?? []).map(({ name, file }) => `${name} is kept as ${file}`),
    ),
    ...section("proposed", [result?.pullRequest?.url]),
    ...section(
      "denied",
      some(digest.denials, ({ attempt, phase, reason, suggestion, count }) => [
        `${attempt}${phase === "agent" || phase === "controller" ? "" : `, in ${phase}`}: ${reason}${times(count)}`,
        suggestion && `  to allow it, ${suggestion}`,
      ]),
      "nothing",
    ),
    ...section("hosts", hostsOf(digest), "none reached"),
    ...section("looked up", names(digest.lookedUpOnly, String)),
    ...section(
      "secrets",
      some(digest.secrets, ({ name, host, count }) => `${name} to ${host}${times(count)}`),
      "none used",
    ),
    ...section(
      "forge",
      result?.forge?.credentials.map(({ name, need, state }) => `${name}, for ${need}: ${state}`) ?? [],
    ),
    ...section(
      "programs",
      names(digest.programs, ({ path }) => path.replace(/^\/usr\/s?bin\/(?=[^/]+$)/, "")),
      noFiles,
    ),
    ...section("written", filesOf(digest, "written"), noFiles),
    ...section("read", filesOf(digest, "read"), noFiles),
    ...section(
      "spend",
      [
        ...some(digest.models, (row) => `${row.model}: ${formatUsd(row.usd)}, ${usageOf(row)}`),
        ...spendRemarksOf(digest),
      ],
      "no model usage",
    ),
    ...section("unobserved", [
      ...particular,
      standing.length > 0 && `the tracer's ${standing.length} usual blind spots, which \`mayfly report ${id}\` lists`,
    ]),
    ...section("unenforced", result?.unenforced ?? []),
    ...section("warning", result?.warnings ?? []),
    ...section("journal", [`${counted(digest.events, "event")}; list them with \`mayfly audit ${id} --events\``]),
  ];
}
