// Which of a home's runs an asker may learn from.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import * as z from "zod";
import { countOf } from "../base/units.js";
import { isLive, type RunResult } from "../journal/result.js";
import type { HostPattern } from "../policy/hosts.js";
import { asLines, tryGit } from "../repo/git.js";
import { isObjectId } from "../repo/objects.js";
import type { Source } from "../repo/source.js";
import { MODE } from "../repo/trees.js";
import { RunListing } from "../reports/listing/index.js";
import { networkEntry } from "../spec/network-entry.js";
import type { Collection, Document } from "./document.js";
import { listContinued, readRun } from "./family.js";
import { indexFolder, repositoryKey } from "./folders.js";
import { eventsOfTypes } from "./journal-lines.js";
import { MAX_RUNS } from "./limits.js";
import { coversReach, coversSubmodules, type Reach, reachOf } from "./reach.js";
import { remembering } from "./remembered.js";
import { readRunTexts, unlessUnreadable } from "./run-texts.js";

/** Stored in the index. A change needs a new INDEX_VERSION. */
export interface EarlierRun {
  readonly id: string;
  /** Its own id, and those of the runs that it follows up on. */
  readonly family: readonly string[];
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
  /** Only for a person, who may know of runs that a sandbox may not. */
  onProgress?(line: string): void;
}

/** A dirty run read uncommitted work, which no other run can. */
const invocationSchema = z.object({ dirty: z.literal(false).optional(), readable: z.array(z.string()).optional() });
const servicesSchema = z.object({
  services: z.record(z.string(), z.object({ image: z.string().optional() })).nullish(),
});

/** A service's image may hold data, and only the run's copy of its task names it. */
function readServices(dir: string) {
  try {
    return servicesSchema.parse(
      parse(readFileSync(join(dir, "task.yaml"), "utf8"), { merge: true, logLevel: "error" }),
    );
  } catch {
    return undefined;
  }
}

/** Also where the same violation ended each attempt, or the run was stopped just after one. */
function endedInViolation({ reason, violations, failedAttempts, attempt, state }: RunResult): boolean {
  const last = failedAttempts.at(-1);
  const wasLastWord = last?.reason === "policy_violation" && (last.attempt === attempt || state === "blocked");
  return reason === "policy_violation" || violations.length > 0 || wasLastWord;
}

/** Gives nothing unless all that the run was ever granted can be read. */
function readReaches({ dir }: RunResult): Reach[] | undefined {
  const events = [...eventsOfTypes(dir, ["run.granted", "net.granted", "ask.answered"])];
  if (events.includes(undefined)) return undefined;
  const ofType = (type: string) => events.flatMap((event) => (event?.type === type ? [event] : []));
  const invocations = ofType("run.granted").map(({ invocation }) => invocationSchema.safeParse(invocation ?? {}).data);
  const task = readServices(dir);
  if (!task || invocations.includes(undefined)) return undefined;
  // What was added to the task is in the next grant as well.
  const live = ofType("net.granted").filter(({ isFromTask }) => !isFromTask);
  const beside = {
    liveRules: live.map(({ entry }) => networkEntry.safeParse(entry).data),
    approvedHosts: ofType("ask.answered").flatMap(({ answer, host }) => (answer === "approved" ? [String(host)] : [])),
    services: task.services,
    repositories: invocations[0]?.readable,
  };
  const reaches = ofType("run.granted").map(({ grant }) => reachOf(grant, beside));
  return reaches.length > 0 && reaches.every((reach) => reach !== undefined) ? reaches : undefined;
}

/** A follow-up is handed the work and the words of the runs before it, so it is no fitter to be found than they are. */
function summarise(home: string, result: RunResult): EarlierRun | null | undefined {
  const { id, name, state, reason, base, workBranch, startedAt, endedAt = startedAt } = result;
  if (isLive(state) || reason === null || base === null || !isObjectId(base)) return null;
  const before = listContinued(home, result);
  // A fleet's machine may yet copy them.
  if (!before) return undefined;
  const family = [result, ...before];
  if (family.some(endedInViolation)) return null;
  const reaches = family.flatMap(readReaches);
  if (!reaches.every((reach) => reach !== undefined)) return null;
  return { id, family: family.map((each) => each.id), task: name, outcome: reason, endedAt, base, workBranch, reaches };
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

function documentOf(run: EarlierRun, { home, mask }: Asker): Document & Pick<EarlierRun, "family"> {
  const { id, family, task, outcome, endedAt } = run;
  return {
    family,
    key: `run ${id} ${outcome} ${endedAt}`,
    async read() {
      const result = readRun(home, id);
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
    ({ id }) => {
      const result = readRun(home, id);
      return result && unlessUnreadable(() => summarise(home, result));
    },
  );
  const hasSubmodules = (await asker.source.listBase()).changes.some(({ after }) => after?.mode === MODE.gitlink);
  const isCovered = (reach: Reach) =>
    coversReach(asker.reach, reach, asker.modelHosts) && (!hasSubmodules || coversSubmodules(asker.reach, reach));
  const wanted = runs.filter((run) => run !== null).filter((run) => asker.isWanted(run));
  const allowed = wanted.filter(({ reaches }) => reaches.every(isCovered));
  if (allowed.length < wanted.length)
    asker.onProgress?.(
      `Left out: ${countOf(wanted.length - allowed.length, "run")} that could read more than this task can. See docs/recall.md.`,
    );
  const own = await keepThoseOfThisHistory(allowed, asker.source, signal);
  const notes = own.length > MAX_RUNS ? [`Left out for age: ${countOf(own.length - MAX_RUNS, "run")}.`] : [];
  return { documents: own.slice(0, MAX_RUNS).map((run) => documentOf(run, asker)), notes };
}
