import { together } from "../base/together.js";
import { asLines, type GitContext, streamGit, tryGit } from "./git.js";
import { Refusal } from "./limits.js";
import { isValidBranchName } from "./location.js";
import { type PublishOptions, refused, taken, updateRefs } from "./new-refs.js";
import { isObjectId, sizeBlobs } from "./objects.js";
import type { Quarantine } from "./quarantine.js";
import type { Source } from "./source.js";
import { blobsIn, type Change, pathText } from "./trees.js";

/** Creates the branch, or moves it forwards from `from`, in one step. The caller has checked the commit. */
export async function publishBranch(source: Source, quarantine: Quarantine, options: PublishOptions): Promise<void> {
  const { commit, branch, alsoRefs = [], transport = source.transport, signal } = options;
  if (!isValidBranchName(branch)) throw refused(branch, "git does not allow that name", "Change publish.branch.");
  if (!alsoRefs.every(({ ref, object }) => ref.startsWith("refs/") && isValidBranchName(ref) && isObjectId(object))) {
    throw new TypeError("An attachment needs a full ref and an object id");
  }
  const git = { gitDir: source.git.gitDir };
  const staged = await quarantine.staging.gitFor(commit, signal).catch((error: unknown) => {
    throw error instanceof Refusal ? refused(branch, `${error.message}.`, "Run `mayfly resume`.") : error;
  });
  const moving = quarantine.lineage && (await import("./moving.js"));
  await moving?.refuseUnlessForwards(quarantine, staged, options);
  const input = asLines([
    commit,
    ...alsoRefs.map(({ object }) => object),
    `^${quarantine.base}`,
    `^${quarantine.start}`,
  ]);
  // Walking from the commit leaves out whatever else the pack held, and fails if an object is missing.
  const pack = streamGit(staged, ["pack-objects", "--quiet", "--revs", "--stdout"], { input, signal });
  const [, copied] = await together(
    refuseForbidden(quarantine, staged, options),
    tryGit(git, ["unpack-objects", "-q"], { input: pack, signal }),
  );
  if (!copied.ok) throw refused(branch, copied.stderr, "Check that the repository is writable and its disk has room.");
  quarantine.failed.throwIfAborted();
  if ((await quarantine.staging.pack(commit, signal)).lfs.length > 0)
    await (await import("./lfs/publish.js")).publishLfsObjects(source, quarantine, options, transport);
  if (transport) await (await import("./push.js")).pushBranch(git, transport, options);
  else if (moving && options.from) await moving.moveLocalBranch(git, options);
  else await createLocalBranch(git, options);
}

/** The inspector has checked this, and more. It is checked again so that one that was taken over cannot change CI's files. */
async function refuseForbidden(quarantine: Quarantine, staged: GitContext, { commit, branch, signal }: PublishOptions) {
  const { staging, files, withheld, lineage, base } = quarantine;
  const isEarlier = lineage && (await import("./lineage.js")).isInherited(lineage, base);
  const changes = (await staging.listChanges(commit, signal)).filter((change) => !isEarlier?.(change));
  const sent = await sizeBlobs(staged, new Set(blobsIn(changes).filter((id) => withheld.has(id))), signal);
  const isForbidden = ({ path, after }: Change) =>
    files.decideWrite(pathText(path)).verdict === "deny" || (after && withheld.has(after.id) && !sent.has(after.id));
  if (changes.some(isForbidden))
    throw refused(branch, "its commit breaks the file policy, though the inspector passed it.", "Report this.");
}

async function createLocalBranch(git: GitContext, options: PublishOptions): Promise<void> {
  const { branch, signal } = options;
  signal.throwIfAborted();
  if (options.mayExist) {
    const missing = await (await import("./earlier-refs.js")).whatCheckoutLacks(git, options);
    return missing && createLocalBranch(git, missing);
  }
  const { ok, stderr } = await updateRefs(git, options);
  if (ok) return;
  throw /exists/.test(stderr) && !/\.lock'/.test(stderr) && stderr.includes(`refs/heads/${branch}`)
    ? taken(branch)
    : refused(branch, stderr, "Check that the repository is writable and not locked.");
}
