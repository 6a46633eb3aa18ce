import { MayflyError } from "../core/errors.js";
import { type Guest, WORKSPACE } from "../core/guest.js";
import { WITH_FRESH_GIT } from "./guest-git.js";
import { overCap, Refusal, type RepoLimits } from "./limits.js";
import { idOf, isObjectId, NO_OBJECT } from "./objects.js";
import { type Change, isBlob, joinWithNul, MODE, type RawPath, splitAtNul } from "./trees.js";

const RAW_DIFF_ROW = /^:(\d{6}) (\d{6}) ([0-9a-f]{40}) ([0-9a-f]{40}) [A-Z]$/;
const KNOWN_MODES = /^(000000|100644|100755|120000|160000)$/;

/** Of the workspace's own repository, only the objects are used. */
export const WITH_WORKSPACE_OBJECTS = `${WITH_FRESH_GIT}own=${WORKSPACE}/.git
[ -d "$own/objects" ] || { echo "$own was removed or replaced" >&2; exit 1; }
export GIT_OBJECT_DIRECTORY="$own/objects"
`;

/**
 * Stages everything in a copy of the index, which keeps its cached file times and what was added by force. Prints the
 * commit, the differences from it, an empty field, and what git could not stage.
 */
const snapshotScript = (against: string) => `${WITH_WORKSPACE_OBJECTS}
rmdir "$GIT_DIR/refs"
ln -s "$own/refs" "$own/packed-refs" "$own/BASE_HEAD" "$GIT_DIR"
cat "$own/HEAD" >"$GIT_DIR/HEAD"
cp -p "$own/index" "$own"/sharedindex.* "$GIT_DIR" 2>/dev/null || :
[ ! -f "$own/info/exclude" ] || ln -s "$own/info/exclude" "$GIT_DIR/info"
commit=$(git rev-parse -q --verify '${against}^{commit}') || { echo '${against} names no commit' >&2; exit 1; }
stage() {
  status=0
  git -c core.sparseCheckout=true add --all --sparse --ignore-errors --no-warn-embedded-repo >&2 || status=$?
  [ $status -le 1 ]
}
stage || { rm -f "$GIT_DIR/index"; git read-tree "$commit"; stage; }
printf '%s\\0' "$commit"
git diff-index --cached --raw -z --no-renames --ignore-submodules=none "$commit"
printf '\\0'
[ $status = 0 ] || git ls-files -z --others --modified --exclude-standard`;

/** How the work tree differs from a commit, as the sandbox tells it. */
export interface Snapshot {
  readonly commit: string;
  readonly changes: readonly Change[];
  readonly unreadable: readonly RawPath[];
}

export async function takeSnapshot(
  guest: Guest,
  against: "HEAD" | "BASE_HEAD",
  limits: RepoLimits,
  signal: AbortSignal,
): Promise<Snapshot> {
  const output = await askWorkspace(guest, snapshotScript(against), {
    maxOutputBytes: 2 * limits.changedPathBytes,
    signal,
  });
  const [commit = "", ...fields] = splitAtNul(output);
  const garbled = () => new Refusal("git in the sandbox gave a malformed answer");
  const changes: Change[] = [];
  let at = 0;
  for (; fields[at] !== ""; at += 2) {
    const [, oldMode = "", mode = "", oldId = "", id = ""] = RAW_DIFF_ROW.exec(fields[at] ?? "") ?? [];
    const path = fields[at + 1];
    if (!path || !KNOWN_MODES.test(oldMode) || !KNOWN_MODES.test(mode)) throw garbled();
    const entry = (mode: string, id: string) => (id === NO_OBJECT ? undefined : { mode, id });
    changes.push({ path, before: entry(oldMode, oldId), after: entry(mode, id) });
  }
  if (!isObjectId(commit)) throw garbled();
  return { commit, changes, unreadable: fields.slice(at + 1) };
}

const COMPARE_BYTES = `${WITH_FRESH_GIT}export GIT_ATTR_SOURCE=${idOf({ type: "tree", content: Buffer.alloc(0) })}
git update-index -z --index-info
git update-index -q --refresh >&2
git diff-files -z --name-only`;

/** A file that was committed against its own attributes, such as with CRLF, looks modified though nobody touched it. */
export async function withoutPhantomChanges(
  guest: Guest,
  snapshot: Snapshot,
  limits: RepoLimits,
  signal: AbortSignal,
): Promise<Snapshot> {
  const isSuspect = ({ before, after }: Change) =>
    isBlob(before) && before.mode !== MODE.symlink && before.mode === after?.mode;
  const suspects = snapshot.changes.filter(isSuspect);
  if (suspects.length === 0) return snapshot;
  const stdin = joinWithNul(suspects.map(({ path, before }) => `${before?.mode} ${before?.id}\t${path}`));
  const output = await askWorkspace(guest, COMPARE_BYTES, { stdin, maxOutputBytes: limits.changedPathBytes, signal });
  const differing = new Set(splitAtNul(output));
  return {
    ...snapshot,
    changes: snapshot.changes.filter((change) => !isSuspect(change) || differing.has(change.path)),
  };
}

/** Runs a script on what the agent left, where a failure is the agent's doing. */
export async function askWorkspace(
  guest: Guest,
  script: string,
  options: { stdin?: Buffer; maxOutputBytes: number; signal: AbortSignal },
): Promise<Buffer> {
  const { exitCode, stdout, stderr } = await guest
    .runScript(script, { user: "agent", ...options })
    .catch((error: unknown) => {
      const isTooLong = !options.signal.aborted && error instanceof MayflyError && error.code === "limit_exceeded";
      throw isTooLong ? overCap("bytes", options.maxOutputBytes) : error;
    });
  if (exitCode !== 0) throw new Refusal(stderr.trim().slice(-300) || `git in the sandbox exited with ${exitCode}`);
  return stdout;
}
