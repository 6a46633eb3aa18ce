import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { PublicKey } from "../../attest/receipt/keys.js";
import type { RunResult } from "../../journal/result.js";
import { createBareRepository, tryGit } from "../../repo/git.js";
import type { RemoteLocation } from "../../repo/location.js";
import { fetchFailed } from "../../repo/source-errors.js";
import { openTransport } from "../../repo/transport.js";
import { outsideAnyRun } from "../forge/lookups.js";
import { ForgeSession } from "../forge/session.js";
import type { Operator } from "../operator.js";
import { readHistory } from "./history.js";
import { planAgain } from "./world.js";

async function readRemoteRef({ config }: Operator, remote: RemoteLocation, ref: string, signal: AbortSignal) {
  const gitDir = await mkdtemp(join(tmpdir(), "mayfly-base-"));
  await using _folder = { [Symbol.asyncDispose]: () => rm(gitDir, { recursive: true, force: true }) };
  await createBareRepository(gitDir, "base");
  const { context, url, scrub } = await openTransport(remote, config.upstream, gitDir);
  const { ok, stdout, stderr } = await tryGit({ ...context, gitDir }, ["ls-remote", "--end-of-options", url, ref], {
    signal,
  });
  if (!ok) throw fetchFailed(remote.url, scrub(stderr));
  const rows = stdout
    .toString()
    .split("\n")
    .map((line) => line.split("\t"));
  return rows.find(([, name]) => name === ref)?.[0];
}

/** Where a waiting run's base branch is now, or nothing if it is gone. It fetches nothing, and leaves the run as it is. */
export async function readBaseTip(
  operator: Operator,
  result: RunResult,
  keys: readonly PublicKey[] | undefined,
  signal: AbortSignal,
): Promise<string | undefined> {
  const history = await readHistory(result, operator.places.home, keys);
  const config = { ...operator.config, keptLayers: history.layers };
  const plan = await planAgain({ ...operator, config }, result, history, { repo: undefined, raises: {} });
  const { location } = plan.repository;
  const ref = `refs/heads/${result.baseBranch}`;
  if (location.kind === "local") {
    const args = ["-C", location.root, "rev-parse", "--verify", "--quiet", "--end-of-options", ref];
    return (await tryGit({ asOperator: true }, args, { signal })).stdout.toString().trim() || undefined;
  }
  if (!plan.forge?.needs.includes("fetch")) return readRemoteRef(operator, location, ref, signal);
  const forge = await ForgeSession.open(
    { ...outsideAnyRun(operator.places.home, signal), facts: {} },
    plan,
    plan.forge,
  );
  return forge.withRemote("fetch", signal, (remote) => readRemoteRef(operator, remote, ref, signal));
}
