import { MayflyError } from "../../base/errors.js";
import type { RunScript } from "../../repo/agent-work.js";
import { AREA_KINDS } from "../../repo/answers.js";
import { overCap, REPO_LIMITS, Refusal, type RepoLimits } from "../../repo/limits.js";
import { isObjectId, NO_OBJECT } from "../../repo/objects.js";
import { shellScript, withFreshGit } from "../../repo/scripts.js";
import { type Change, isBlob, joinWithNul, MODE, type RawPath, splitAtNul } from "../../repo/trees.js";
import { ONLOOKER_FOLDER, WORKSPACE } from "../../sandbox/layout.js";
import { perlCommand, readShippedScript } from "../../sandbox/shell-script.js";
import type { Store } from "./store.js";

const MODES = "(000000|100644|100755|120000|160000)";
const CHANGE = new RegExp(`^${MODES} ${MODES} ([0-9a-f]{40}) ([0-9a-f]{40}) (\\d{1,15}|-)$`);

/** Each has a repository of its own, as one that was given up may still be running. */
let surveys = 0;

/** It has the contents of every change that the last survey told of. */
export const lastSurveyRepository = (): string => `${ONLOOKER_FOLDER}/survey.${surveys}`;

export interface SizedChange extends Change {
  /** Absent where git does not have the contents. */
  readonly bytes: number | undefined;
}

/** One place in the sandbox that holds work. */
export interface Area {
  readonly changes: SizedChange[];
  /** A folder among these ends in a slash. */
  readonly large: RawPath[];
  readonly unreadable: RawPath[];
}

export interface SideArea extends Area {
  readonly kind: (typeof AREA_KINDS)[number];
  readonly name: RawPath;
}

/** What the workspace holds, as the sandbox tells it. Its own changes are against `head`, and the others' against the base. */
export interface Survey extends Area {
  readonly head: string;
  /** Such as `merge`. The work tree is then one of the side areas. */
  readonly unfinished: string | undefined;
  readonly sideAreas: readonly SideArea[];
  readonly nested: readonly RawPath[];
  readonly ignored: readonly RawPath[];
}

/** How the work tree differed from its first commit when setup ended. */
export interface SetupChanges {
  readonly changes: ReadonlyMap<RawPath, Change>;
  /** Ignored files and nested repositories. */
  readonly others: readonly RawPath[];
}

const garbled = () => new Refusal("git in the sandbox gave a malformed answer");

function parseChange(detail: string, path: RawPath): SizedChange {
  const [, oldMode, mode = "", oldId = "", id = "", bytes] = CHANGE.exec(detail) ?? [];
  if (oldMode === undefined || path === "") throw garbled();
  const entry = (mode: string, id: string) => (id === NO_OBJECT ? undefined : { mode, id });
  return {
    path,
    before: entry(oldMode, oldId),
    after: entry(mode, id),
    bytes: bytes === "-" ? undefined : Number(bytes),
  };
}

function parseSurvey(output: Buffer): Survey {
  const newArea = (): Area => ({ changes: [], large: [], unreadable: [] });
  const own = newArea();
  const sideAreas: SideArea[] = [];
  const lists = { nested: [] as RawPath[], ignored: [] as RawPath[] };
  let [head, unfinished] = ["", ""];
  for (const record of splitAtNul(output)) {
    const [, kind, detail = "", path = ""] = /^(\w+)\t([^\t]*)\t(.*)$/s.exec(record) ?? [];
    const area = sideAreas.at(-1) ?? own;
    const areaKind = kind === "area" && AREA_KINDS.find((each) => each === detail);
    if (kind === "head") [head, unfinished] = [detail, path];
    else if (kind === "change") area.changes.push(parseChange(detail, path));
    else if (kind === "large" || kind === "unreadable") area[kind].push(path);
    else if (kind === "nested" || kind === "ignored") lists[kind].push(path);
    else if (areaKind) sideAreas.push({ kind: areaKind, name: path, ...newArea() });
    else throw garbled();
  }
  if (!isObjectId(head) || !/^[a-z-]{0,20}$/.test(unfinished)) throw garbled();
  return { head, unfinished: unfinished || undefined, sideAreas, ...own, ...lists };
}

function nextSurveyCommand(mode: "setup" | "work", base: string, limits: RepoLimits): string {
  surveys++;
  return perlCommand(
    "survey-work.pl",
    mode,
    WORKSPACE,
    lastSurveyRepository(),
    base,
    limits.uncommittedBytes,
    limits.uncommittedFiles,
    limits.keptItems,
    readShippedScript("lfs-pointer.pl"),
  );
}

export async function surveySetup(runScript: RunScript): Promise<SetupChanges> {
  const script = nextSurveyCommand("setup", NO_OBJECT, REPO_LIMITS);
  const survey = parseSurvey(await askWorkspace(runScript, script, Buffer.alloc(0), 4 * REPO_LIMITS.changedPathBytes));
  return {
    changes: new Map(survey.changes.map((change) => [change.path, change])),
    others: [...survey.nested, ...survey.ignored],
  };
}

export async function surveyWork(
  runScript: RunScript,
  { start, lineage, limits, refs, startListing }: Pick<Store, "start" | "lineage" | "limits" | "refs" | "startListing">,
  setup: SetupChanges | undefined,
): Promise<Survey> {
  const stdin = joinWithNul([
    ...[...(setup?.changes.values() ?? [])].flatMap(({ path, after }) =>
      after ? [`change\t${after.id}\t${path}`] : [],
    ),
    ...(setup?.others ?? []).map((path) => `other\t\t${path}`),
    ...[...refs.map(({ id }) => id), ...(lineage ? [lineage.target] : [])].map((id) => `given\t${id}\t`),
    ...startListing.changes.flatMap(({ path, after }) =>
      after?.mode === MODE.gitlink ? [`submodule\t${after.id}\t${path}`] : [],
    ),
  ]);
  return parseSurvey(
    await askWorkspace(runScript, nextSurveyCommand("work", start, limits), stdin, 4 * limits.changedPathBytes),
  );
}

/** A file that was committed against its own attributes, such as with CRLF, looks modified though nobody touched it. */
export async function withoutPhantomChanges(
  runScript: RunScript,
  changes: readonly SizedChange[],
  limits: RepoLimits,
): Promise<readonly SizedChange[]> {
  const isSuspect = ({ before, after }: Change) =>
    isBlob(before) && before.mode !== MODE.symlink && before.mode === after?.mode;
  const suspects = changes.filter(isSuspect);
  if (suspects.length === 0) return changes;
  const stdin = joinWithNul(suspects.map(({ path, before }) => `${before?.mode} ${before?.id}\t${path}`));
  const script = `export TMPDIR=${ONLOOKER_FOLDER}\n${withFreshGit(shellScript("compare-bytes.sh"))}`;
  const output = await askWorkspace(runScript, script, stdin, limits.changedPathBytes);
  const differing = new Set(splitAtNul(output));
  return changes.filter((change) => !isSuspect(change) || differing.has(change.path));
}

/** Runs a script on what the agent left, where a failure is the agent's doing. */
export async function askWorkspace(runScript: RunScript, script: string, stdin: Buffer, maxOutputBytes: number) {
  const { exitCode, stdout, stderr } = await runScript(script, stdin, maxOutputBytes).catch((error: unknown) => {
    throw error instanceof MayflyError && error.code === "limit_exceeded" ? overCap("bytes", maxOutputBytes) : error;
  });
  if (exitCode !== 0) throw new Refusal(stderr.trim().slice(-300) || `git in the sandbox exited with ${exitCode}`);
  return stdout;
}
