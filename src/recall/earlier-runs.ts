// Which of a home's runs an asker may learn from.
import { join } from "node:path";
import * as z from "zod";
import { countOf } from "../base/units.js";
import { readResult } from "../journal/reader.js";
import { isLive, type RunResult } from "../journal/result.js";
import type { HostPattern } from "../policy/hosts.js";
import { asLines, tryGit } from "../repo/git.js";
import { isObjectId } from "../repo/objects.js";
import type { Source } from "../repo/source.js";
import { RunListing } from "../reports/listing/index.js";
import { networkEntry } from "../spec/network-entry.js";
import type { Collection, Document } from "./document.js";
import { indexFolder, repositoryKey } from "./folders.js";
import { eventsOfTypes } from "./journal-lines.js";
import { MAX_RUNS } from "./limits.js";
import { coversReach, type Reach, reachOf } from "./reach.js";
import { remembering } from "./remembered.js";
import { readRunTexts, unlessUnreadable } from "./run-texts.js";

/** Stored in the index. A change needs a new INDEX_VERSION. */
export interface EarlierRun {
  readonly id: string;
  readonly task: string;
  readonly outcome: string;
  readonly endedAt: string;
  readonly base: string;
  readonly workBranch: string | undefined;
  /** One for each time that it was granted anything. */
  readonly reaches: readonly Reach[];
}

export interface Asker {
  readonly home: string;
  readonly repository: string;
  readonly source: Source;
  readonly reach: Reach;
  readonly modelHosts: readonly HostPattern[];
  /** Any further rule, such as the evaluator's. */
  isWanted(run: EarlierRun): boolean;
  mask(text: string): Promise<string>;
}

const folderOf = (home: string, id: string) => ({ id, dir: join(home, "runs", id) });
const dirtySchema = z.object({ dirty: z.literal(true) });

/** Also where the same violation ended each attempt, or the run was stopped just after one. */
function endedInViolation({ reason, violations, failedAttempts, attempt, state }: RunResult): boolean {
  const last = failedAttempts.at(-1);
  const wasLastWord = last?.reason === "policy_violation" && (last.attempt === attempt || state === "blocked");
  return reason === "policy_violation" || violations.length > 0 || wasLastWord;
}

/** Gives nothing unless all that the run was ever granted can be read. */
function readReaches(dir: string): Reach[] | undefined {
  const events = [...eventsOfTypes(dir, ["run.granted", "net.granted"])];
  if (events.includes(undefined)) return undefined;
  const ofType = (type: string) => events.flatMap((event) => (event?.type === type ? [event] : []));
  // It read uncommitted work, which no other run can.
  if (ofType("run.granted").some(({ invocation }) => dirtySchema.safeParse(invocation).success)) return undefined;
  // What was added to the task is in the next grant as well.
  const live = ofType("net.granted").filter(({ isFromTask }) => !isFromTask);
  const liveRules = live.map(({ entry }) => networkEntry.safeParse(entry).data);
  const reaches = ofType("run.granted").map(({ grant }) => reachOf(grant, liveRules));
  return reaches.length > 0 && reaches.every((reach) => reach !== undefined) ? reaches : undefined;
}

/** A follow-up is handed the work and the words of the run before it, and so all that those could read. */
function readReachesOfFamily(home: string, { id, continues }: RunResult): Reach[] | undefined {
  const own = readReaches(folderOf(home, id).dir);
  if (!own || !continues) return own;
  // Ids grow with time, so the chain has an end.
  const earlier = continues.run < id && readReachesOfFamily(home, readResult(folderOf(home, continues.run)));
  return earlier ? [...own, ...earlier] : undefined;
}

function summarise(home: string, result: RunResult): EarlierRun | null {
  const { id, name, state, reason, base, workBranch, startedAt, endedAt = startedAt } = result;
  if (isLive(state) || reason === null || base === null || !isObjectId(base)) return null;
  if (endedInViolation(result)) return null;
  const reaches = readReachesOfFamily(home, result);
  return reaches ? { id, task: name, outcome: reason, endedAt, base, workBranch, reaches } : null;
}

/** A folder may have held another repository before, as on a CI machine. That one's commits are not in this one. */
async function keepThoseOfThisHistory(runs: EarlierRun[], source: Source, signal: AbortSignal) {
  if (source.location.kind !== "local" || runs.length === 0) return runs;
  const git = { gitDir: source.git.gitDir, env: { GIT_NO_LAZY_FETCH: "1" } };
  const input = asLines(new Set(runs.map(({ base }) => base)));
  const { stdout } = await tryGit(git, ["cat-file", "--batch-check=%(objectname) %(objecttype)"], { input, signal });
  const found = new Set(stdout.toString().split("\n"));
  return runs.filter(({ base }) => found.has(`${base} commit`));
}

function documentOf(run: EarlierRun, { home, mask }: Asker): Document & { readonly run: string } {
  const { id, task, outcome, endedAt } = run;
  return {
    run: id,
    key: `run ${id} ${outcome} ${endedAt}`,
    async read() {
      const result = unlessUnreadable(() => readResult(folderOf(home, id)));
      // It may have been resumed, and granted more, since it was judged.
      const isAsJudged = result?.reason === outcome && (result.endedAt ?? result.startedAt) === endedAt;
      return isAsJudged ? readRunTexts(result, mask) : [];
    },
    describe: async () => ({ run: id, task, outcome, time: endedAt }),
  };
}

export interface Past extends Collection {
  readonly documents: readonly ReturnType<typeof documentOf>[];
}

export async function listEarlierRuns(asker: Asker, signal: AbortSignal): Promise<Past> {
  const { home, repository } = asker;
  const key = repositoryKey(repository);
  const mayView = (address: string | null | undefined) => typeof address === "string" && repositoryKey(address) === key;
  const ended = (await new RunListing(home).list({ mayView })).runs.filter(({ state }) => !isLive(state));
  const runs = await remembering(
    join(indexFolder(home, repository), "runs.json"),
    ended,
    ({ id, reason, endedAt }) => `${id} ${reason} ${endedAt}`,
    ({ id }) => unlessUnreadable(() => summarise(home, readResult(folderOf(home, id)))),
  );
  const allowed = runs
    .filter((run) => run !== null)
    .filter((run) => asker.isWanted(run))
    .filter(({ reaches }) => reaches.every((reach) => coversReach(asker.reach, reach, asker.modelHosts)));
  const own = await keepThoseOfThisHistory(allowed, asker.source, signal);
  const notes = own.length > MAX_RUNS ? [`Left out for age: ${countOf(own.length - MAX_RUNS, "run")}.`] : [];
  return { documents: own.slice(0, MAX_RUNS).map((run) => documentOf(run, asker)), notes };
}
