import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { messageOf } from "../base/errors.js";
import { createBareRepository, gitFailed, isDiskFull, runGit, tryGit } from "./git.js";
import { branchOf, isValidBranchName, type RemoteLocation } from "./location.js";
import { isObjectId } from "./objects.js";
import type { SourceOptions, SourceRepository } from "./source.js";
import { fetchFailed, noCommits, notSha1, unknownBase } from "./source-errors.js";
import { openTransport, type Transport } from "./transport.js";

/** Harmless faults that old, honest histories have. */
const TOLERATED_FAULTS = [
  "zeroPaddedFilemode",
  "badTimezone",
  "badDate",
  "zeroPaddedDate",
  "badEmail",
  "missingEmail",
  "missingSpaceBeforeDate",
  "missingSpaceBeforeEmail",
  "missingNameBeforeEmail",
  "missingTaggerEntry",
  "badTagName",
];

export async function fetchRemote(location: RemoteLocation, options: SourceOptions): Promise<SourceRepository> {
  await mkdir(options.scratch, { recursive: true, mode: 0o700 });
  const gitDir = await mkdtemp(join(resolve(options.scratch), "source-"));
  const remove = () => rm(gitDir, { recursive: true, force: true });
  try {
    await createBareRepository(gitDir, "base");
    const transport = await openTransport(location, options.upstream, gitDir).catch((error: unknown) => {
      throw fetchFailed(location.url, messageOf(error));
    });
    const fetched = await fetchBase(gitDir, location.url, transport, options);
    return {
      ...fetched,
      git: { gitDir },
      commonDir: gitDir,
      isPartial: false,
      transport,
      [Symbol.asyncDispose]: remove,
    };
  } catch (error) {
    await remove();
    throw error;
  }
}

/** Runs a git command that asks the remote, and gives its output. What it fetches is checked. */
export function askerOf(
  gitDir: string,
  url: string,
  transport: Transport,
  { base, signal }: Pick<SourceOptions, "base" | "signal">,
) {
  const config = {
    ...transport.context.config,
    ...Object.fromEntries(TOLERATED_FAULTS.map((fault) => [`fetch.fsck.${fault}`, "ignore"])),
    "fetch.fsckObjects": "true",
    "fetch.unpackLimit": "1",
  };
  return async (...args: string[]) => {
    const { ok, stdout, stderr } = await tryGit({ ...transport.context, gitDir, config }, args, { signal });
    if (ok) return stdout.toString();
    if (base !== undefined && /not our ref|unadvertised object/.test(stderr)) throw unknownBase(url, base);
    throw isDiskFull(stderr) ? gitFailed(args, transport.scrub(stderr)) : fetchFailed(url, transport.scrub(stderr));
  };
}

async function fetchBase(gitDir: string, url: string, transport: Transport, options: SourceOptions) {
  const { base, depth, isSubmodule, signal } = options;
  if (base !== undefined && base !== "HEAD" && !isValidBranchName(base)) throw unknownBase(url, base);
  const call = askerOf(gitDir, url, transport, options);
  let wanted = base ?? "HEAD";
  let baseBranch: string | undefined;
  const candidates =
    wanted === "HEAD" || isObjectId(wanted) ? [] : [`refs/heads/${wanted}`, `refs/tags/${wanted}`, wanted];
  const listed = await call("ls-remote", "--symref", "--end-of-options", transport.url, "HEAD", ...candidates);
  if (/^[0-9a-f]{64}\t/m.test(listed)) throw notSha1(url);
  if (!isObjectId(wanted)) {
    const rows = listed.split("\n").map((line) => line.split("\t"));
    const found = [...candidates, wanted]
      .map((ref) => rows.find((row) => row[1] === ref))
      .find((row) => row !== undefined);
    if (!found?.[0] || !found[1]) throw base === undefined ? noCommits(url) : unknownBase(url, base);
    wanted = found[1];
    baseBranch = branchOf(found[0].startsWith("ref: ") ? found[0].slice("ref: ".length) : wanted);
  }
  const main = /^ref: refs\/heads\/(.+)\tHEAD\n[0-9a-f]{40}\tHEAD$/m.exec(listed)?.[1];
  const other = main !== undefined && main !== baseBranch && isValidBranchName(main) && !isSubmodule ? main : undefined;
  const history = depth === "full" ? "--update-shallow" : `--depth=${depth}`;
  const refs = [`${wanted}:refs/base`, ...(other ? [`refs/heads/${other}:refs/remotes/origin/${other}`] : [])];
  // The tags on what is fetched come along.
  await call("fetch", "--quiet", "--no-recurse-submodules", history, "--end-of-options", transport.url, ...refs);
  if (other) await writeFile(join(gitDir, "refs/remotes/origin/HEAD"), `ref: refs/remotes/origin/${other}\n`);
  const id = await runGit({ gitDir }, ["rev-parse", "--verify", "refs/base^{commit}"], { signal }).catch(() => {
    signal.throwIfAborted();
    throw unknownBase(url, wanted);
  });
  return { base: id, baseBranch };
}
