// Finds what would refuse a run's branch, before any agent is paid for it.

import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { deadlineSignal } from "../../base/deadline.js";
import { MayflyError, messageOf, toMayflyError } from "../../base/errors.js";
import type { Obstacle } from "../../forges/forge.js";
import { isPlainGit } from "../../forges/kinds.js";
import { CHECK_DEADLINE_MS } from "../../forges/limits.js";
import { certain, takenBy } from "../../forges/obstacles.js";
import { AGENT_IDENTITY, formatCommit, OWN_IDENTITY } from "../../repo/commit-text.js";
import { createBareRepository, runGit, tryGit } from "../../repo/git.js";
import type { RemoteLocation } from "../../repo/location.js";
import { fetchFailed } from "../../repo/source-errors.js";
import { openTransport } from "../../repo/transport.js";
import type { Plan } from "../plan.js";
import type { RunRecord } from "../record.js";
import { goesAsFork } from "./ci.js";
import { pushesToForge } from "./destination.js";
import type { ForgePlan } from "./plan.js";
import { isPushRefusal } from "./push-refusal.js";
import type { ForgeSession } from "./session.js";

interface Asking {
  readonly plan: Plan;
  readonly forge: ForgeSession | undefined;
  readonly base: string | undefined;
  readonly hasFetched: boolean;
  readonly scratch: string;
  readonly signal: AbortSignal;
}

const emailOf = (identity: string) => identity.replace(/^.*<|>$/g, "");

/** For a credential that no API describes. A dry run logs in to write and reads the refs, but sends nothing. */
async function rehearsePush({ plan, scratch, signal }: Asking, remote: RemoteLocation): Promise<Obstacle[]> {
  await mkdir(scratch, { recursive: true, mode: 0o700 });
  const gitDir = await mkdtemp(join(scratch, "rehearsal-"));
  await using _folder = { [Symbol.asyncDispose]: () => rm(gitDir, { recursive: true, force: true }) };
  await createBareRepository(gitDir, "base");
  const write = (type: string, input: Buffer) =>
    runGit({ gitDir }, ["hash-object", "-w", "--stdin", "-t", type], { input, signal });
  const signature = `${OWN_IDENTITY} 0 +0000`;
  const text = { author: signature, committer: signature, message: "Never sent\n" };
  const commit = await write("commit", formatCommit(await write("tree", Buffer.alloc(0)), [], text));

  const { context, url, scrub } = await openTransport(remote, plan.config.upstream, gitDir);
  const ref = `refs/heads/${plan.branch}`;
  const args = ["push", "--dry-run", "--porcelain", "--no-verify", `--force-with-lease=${ref}:`, "--end-of-options"];
  const { ok, stdout, stderr } = await tryGit({ ...context, gitDir }, [...args, url, `${commit}:${ref}`], { signal });
  if (ok) return [];
  if (stdout.includes("stale info")) return [takenBy(plan.branch, plan.branch)];
  const said = scrub(stderr);
  if (!isPushRefusal(said, remote.url)) throw fetchFailed(remote.url, said);
  const remedy = "Give it write access, or set publish: false.";
  return [certain(`The credential for ${remote.url} may not push: ${said}`, remedy)];
}

async function findObstacles(asking: Asking): Promise<Obstacle[]> {
  const { plan, forge, base, hasFetched, signal } = asking;
  const { needs = [] } = forge?.plan ?? {};
  const { location } = plan.repository;
  if (forge && isPlainGit(forge.plan.forge) && needs.includes("push"))
    return forge.withRemote("push", signal, (remote) => rehearsePush(asking, remote));
  const identities = plan.grant.publish.squash ? [OWN_IDENTITY] : [AGENT_IDENTITY, OWN_IDENTITY];
  const { commits } = plan.config;
  const emails = commits ? [commits.email] : identities.map(emailOf);
  const marks = { isNamed: commits !== undefined, isSigned: commits?.signingKey !== undefined };
  const makesBranch = needs.includes("push") && !goesAsFork(plan.forge);
  const intent = {
    branch: makesBranch ? { name: plan.branch, emails, ...marks, base } : undefined,
    proposes: needs.includes("pull-request"),
    hasMinted: hasFetched && needs.includes("fetch"),
  };
  const found = (await forge?.findObstacles(intent, signal)) ?? [];
  const pushesAsOperator = hasFetched && location.kind === "remote" && pushesToForge(plan) && !needs.includes("push");
  return pushesAsOperator ? [...found, ...(await rehearsePush(asking, location))] : found;
}

/** Throws for those that are certain, and gives the others as sentences. */
function refuseOrDescribe(obstacles: readonly Obstacle[]): string[] {
  const sure = obstacles.filter(({ certainty }) => certainty === "certain");
  if (sure.length > 0) {
    const message = `The run could not publish. ${sure.map(({ problem }) => problem).join(" ")}`;
    throw new MayflyError("bad_config", message, [...new Set(sure.map(({ remedy }) => remedy))].join(" "));
  }
  return obstacles.map(
    ({ certainty, problem, remedy }) =>
      `${certainty === "unseen" ? "Not checked:" : "The push may be refused."} ${problem} ${remedy}`,
  );
}

export async function preflight(run: RunRecord, plan: Plan, forge: ForgeSession | undefined, scratch: string) {
  const asking = { plan, forge, base: run.facts.base ?? undefined, hasFetched: true, scratch, signal: run.signal };
  const expected = plan.continues?.published && takenBy(plan.branch, plan.branch).problem;
  const obstacles = (await findObstacles(asking)).filter(
    ({ certainty, problem }) => certainty !== "unseen" && problem !== expected,
  );
  for (const warning of refuseOrDescribe(obstacles)) {
    run.progress(warning);
    run.warn(warning);
  }
}

/** For `check`: refuses what a run would. Gives warnings, which include all that could not be checked. */
export async function checkForge(
  plan: Plan,
  forgePlan: ForgePlan,
  given: Pick<Asking, "base" | "scratch" | "signal">,
): Promise<string[]> {
  const [{ ForgeSession }, { outsideAnyRun }] = await Promise.all([import("./session.js"), import("./lookups.js")]);
  const { host } = forgePlan.forge;
  const signal = deadlineSignal(CHECK_DEADLINE_MS, given.signal, `It did not answer in ${CHECK_DEADLINE_MS / 1000} s.`);
  const warnings: string[] = [];
  const warn = (...said: readonly string[]) => void warnings.push(...said);
  try {
    const forge = await ForgeSession.open(
      { ...outsideAnyRun(plan.places.home, signal), facts: {}, warn },
      plan,
      forgePlan,
    );
    warn(...refuseOrDescribe(await findObstacles({ ...given, plan, forge, hasFetched: false, signal })));
    for (const need of forgePlan.needsOfEvents ?? []) {
      await forge.verify([need]).catch(({ message, remedy }: MayflyError) => {
        warn(
          `A run that ${need === "on-issue" ? "an issue" : "a pull request"} starts would be refused. ${message} ${remedy}`,
        );
      });
    }
  } catch (thrown) {
    const { code, message } = toMayflyError(thrown);
    const isOutOfReach = signal.aborted || ["secret_unavailable", "forge_failed", "fetch_failed"].includes(code);
    if (given.signal.aborted || !isOutOfReach) throw thrown;
    warn(
      `Not checked: the permissions and branch rules on ${host}. ${signal.aborted ? messageOf(signal.reason) : message}`,
    );
  }
  return warnings;
}
