import { pipeline } from "node:stream/promises";
import { errnoOf, MayflyError } from "../../base/errors.js";
import { journalChunks } from "../../journal/chunks.js";
import { UnfitFile } from "../../journal/plain-file.js";
import { unreadable } from "../../journal/reader.js";
import type { RunFolder } from "../../journal/store.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import { runsToSearch } from "../../library/internal/events.js";
import { findRun } from "../../library/internal/find-run.js";
import { toEventFilter } from "../../library/internal/queries.js";
import type { SearchOptions } from "../../library/options.js";
import { auditRun } from "../../library/runs.js";
import { Adviser } from "../../reports/audit/advice.js";
import { resultIfReadable, type Starter, starterOf } from "../../reports/audit/digest.js";
import { scanJournal } from "../../reports/audit/scan.js";
import { counted, grouped } from "../../reports/audit/values.js";
import { asksWhatWasTouched, compileFilter } from "../../reports/event-filter.js";
import { OcsfTranslator } from "../../reports/ocsf/index.js";
import { CachedEvents } from "../../reports/search/cached-events.js";
import { escapeLine, toSafeJson } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { LineWriter } from "../line-writer.js";
import { note, type Paint, painterFor, printLines } from "../output.js";
import { optionsOf } from "../runner.js";
import { CSV_HEADER, csvRow } from "../views/csv.js";
import { describeDigest, describeStarter, verdictOf } from "../views/digest.js";
import { describeEvent } from "../views/events.js";
import { reportProblems } from "../views/problems.js";

interface AuditFlags
  extends CommonFlags,
    Pick<SearchOptions, "denied" | "phase" | "path" | "host" | "package" | "secret" | "since" | "until"> {
  readonly repo?: string;
  readonly by?: string;
  readonly all?: boolean;
  readonly events?: boolean;
  readonly csv?: boolean;
  readonly ocsf?: boolean;
  readonly raw?: boolean;
  readonly type?: string[];
}

/** Whether the flags ask for some kind of event, as opposed to a time. */
const asksQuestion = (flags: AuditFlags): boolean =>
  asksWhatWasTouched(flags) || [flags.denied, flags.type, flags.phase].some((flag) => flag !== undefined);

/** Under each run's heading, unless `--events` asks for all. */
const MAX_EVENTS_UNDER_A_RUN = 8;

interface Listing {
  readonly flags: AuditFlags;
  readonly passes: (event: StoredEvent) => boolean;
  readonly cached: CachedEvents;
  readonly output: LineWriter;
  readonly paint: Paint;
}

interface Findings {
  readonly matches: number;
  readonly problems: readonly string[];
}

/** Shows `see` every event, and `onMatch` those that pass, with those of a set-up that the run restored from the cache. */
function scanMatches(
  run: RunFolder,
  { passes, cached }: Listing,
  see: (event: StoredEvent) => void,
  onMatch: (event: StoredEvent) => unknown,
): Promise<string[]> {
  const lookBehind = async (restoring: StoredEvent) => {
    for (const event of await cached.behind(run, restoring)) await onMatch(event);
  };
  return scanJournal(run, (event) => {
    see(event);
    if (cached.appliesTo(event)) return lookBehind(event);
    return passes(event) ? onMatch(event) : undefined;
  });
}

const describeMatch = (event: StoredEvent, paint: Paint, adviser: Adviser) =>
  describeEvent(event, paint, adviser.advise(event)) +
  (event.cachedBy ? paint("dim", escapeLine(` (in the set-up that run ${event.cachedBy} cached)`)) : "");

async function listEvents(run: RunFolder, listing: Listing): Promise<Findings> {
  const { flags, output, paint } = listing;
  const adviser = new Adviser();
  let matches = 0;
  const ocsf = flags.ocsf ? new OcsfTranslator(resultIfReadable(run)) : undefined;
  const format = (event: StoredEvent) => {
    if (flags.json) return toSafeJson(ocsf?.translate(event) ?? event);
    if (flags.csv) return csvRow(event, adviser.advise(event));
    const line = describeMatch(event, paint, adviser);
    return flags.all ? `${run.id} ${paint("dim", escapeLine(event.time.slice(0, 10)))} ${line}` : line;
  };
  const problems = await scanMatches(
    run,
    listing,
    (event) => {
      adviser.see(event);
      ocsf?.see(event);
    },
    (event) => {
      matches++;
      return output.write(format(event));
    },
  );
  return { matches, problems };
}

/** A heading for the run, if it has matches, and the first of them where a question was asked. */
async function listRun(run: RunFolder, listing: Listing): Promise<Findings> {
  const { flags, output, paint } = listing;
  const adviser = new Adviser();
  const most = asksQuestion(flags) ? MAX_EVENTS_UNDER_A_RUN : 0;
  const lines: string[] = [];
  const seen: { starter?: Starter; matches: number; denied: number } = { matches: 0, denied: 0 };
  const see = (event: StoredEvent) => {
    adviser.see(event);
    if (event.type === "run.started") seen.starter ??= starterOf(event);
  };
  const problems = await scanMatches(run, listing, see, (event) => {
    seen.matches++;
    if (event.verdict === "deny") seen.denied++;
    if (lines.length < most) lines.push(`  ${describeMatch(event, paint, adviser)}`);
  });
  const { starter, matches, denied } = seen;
  if (matches === 0) return { matches, problems };

  const result = resultIfReadable(run);
  const counts = `${counted(matches, "event")}${denied > 0 ? `, ${grouped(denied)} denied` : ""}`;
  const facts = [result?.name, result?.repository, starter && describeStarter(starter, result?.startedBy), counts]
    .filter(Boolean)
    .join(", ");
  if (most > 0 && matches > most) lines.push(`  and ${grouped(matches - most)} more; --events lists them`);
  await output.write(
    [`${paint("bold", run.id)} ${verdictOf(result, paint)}: ${escapeLine(facts)}`, ...lines].join("\n"),
  );
  return { matches, problems };
}

async function list(id: string | undefined, flags: AuditFlags): Promise<number> {
  const filter = toEventFilter({ ...flags, types: flags.type?.flatMap((each) => each.split(",")) });
  const passes = compileFilter(filter);
  const cached = new CachedEvents(filter, (run, problem) => note(`Run ${run} cannot be ruled out: ${problem}.`));
  const chosen = { ...optionsOf(flags), run: id, repository: flags.repo, startedBy: flags.by };
  const { runs, ruledOut } = await runsToSearch(chosen, filter);
  await using output = new LineWriter(flags.csv ? "\r\n" : "\n");
  const listing = { flags, passes, cached, output, paint: painterFor(process.stdout) };
  const isForPeople = !flags.json && !flags.csv;
  const isByRun = isForPeople && flags.all && !flags.events;
  if (flags.csv) await output.write(CSV_HEADER);
  const totals = { exitCode: 0, searched: ruledOut, matched: 0 };
  for (const run of runs) {
    const { matches, problems } = await (isByRun ? listRun : listEvents)(run, listing);
    await output.flush();
    totals.exitCode = reportProblems(run.id, problems) || totals.exitCode;
    totals.searched++;
    if (matches > 0) totals.matched++;
    // No sooner, so that the exit code speaks for every journal that was shown.
    if (!output.hasReader) break;
  }
  const searched = `${counted(totals.searched, "run")}${flags.since || flags.until ? " in that time" : ""}`;
  if (isForPeople && totals.matched === 0) note(`No event matches${flags.all ? `, of ${searched}` : ""}.`);
  else if (isByRun)
    await output.write(
      asksQuestion(flags) || ruledOut > 0 ? `Found in ${totals.matched} of ${searched}.` : `${searched}.`,
    );
  return totals.exitCode;
}

/** A journal may come from anyone, and a terminal would obey what is in it. */
async function printRaw(id: string, flags: AuditFlags): Promise<number> {
  if (process.stdout.isTTY)
    throw new MayflyError("bad_arguments", "--raw does not print to a terminal.", "Send it to a file or a pipe.");
  const run = await findRun(id, optionsOf(flags), ["runs", "execs"]);
  await pipeline(journalChunks(run.dir), process.stdout, { end: false }).catch((error: unknown) => {
    if (errnoOf(error) !== "EPIPE") throw error instanceof UnfitFile ? unreadable(run, error.message) : error;
  });
  return 0;
}

export async function audit(id: string | undefined, flags: AuditFlags): Promise<number> {
  const { all, events, json, csv, since, until } = flags;
  if ((id === undefined) === !all) {
    const message = id === undefined ? "No run is named." : "Both a run and --all are named.";
    throw new MayflyError("bad_arguments", message, "Give a run's id, or `last`, or else --all.");
  }
  if (csv && json) throw new MayflyError("bad_arguments", "Both --csv and --json are given.", "Choose one.");
  const isListing =
    id === undefined || asksQuestion(flags) || events || json || csv || since || until || flags.repo || flags.by;
  if (flags.raw && isListing)
    throw new MayflyError("bad_arguments", "--raw prints one whole journal.", "Give a run's id, and no other option.");
  if (isListing) return list(id, flags);
  if (flags.raw) return printRaw(id, flags);
  const digest = await auditRun(id, optionsOf(flags));
  if (digest.events > 0) await printLines(describeDigest(digest, painterFor(process.stdout)));
  return reportProblems(digest.id, digest.problems);
}
