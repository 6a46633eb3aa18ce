// The one way to a fresh sandbox that has a commit, and from the base to another commit.
import { type LoadOptions, loadWorkspace } from "../repo/load.js";
import type { Job, Purpose, Workspace } from "./job.js";
import { type Launcher, openSandbox } from "./launcher.js";
import { MIN_LAYERED_FILES } from "./layers/limits.js";
import type { BaseEntry } from "./setup-cache/base-entry.js";

export interface Furnishing extends Pick<LoadOptions, "commit" | "kept" | "alsoLocked" | "workers" | "signal"> {
  readonly purpose: Purpose;
  /** What set-up made, if that is wanted. */
  readonly entry: BaseEntry | undefined;
  /** Called once a layer has been found or made, or none will be. */
  onChosen?(): void;
}

export const usesSetupCache = ({ plan }: Pick<Job, "plan">): boolean =>
  (plan.task.value.setup ?? []).length > 0 && plan.task.value.setupCache !== false;

export const findBaseEntry = async (job: Job, launcher: Launcher): Promise<BaseEntry | undefined> =>
  usesSetupCache(job) ? (await import("./setup-cache/base-entry.js")).lookUp(job, launcher) : undefined;

/** Destroys the sandbox if the work fails. */
export async function orDestroy(
  sandbox: Workspace,
  work: () => Promise<Partial<Workspace> | undefined>,
): Promise<Workspace> {
  try {
    return { ...sandbox, ...(await work()) };
  } catch (error) {
    await sandbox[Symbol.asyncDispose]();
    throw error;
  }
}

export async function furnish(job: Job, launcher: Launcher, wanted: Furnishing): Promise<Workspace> {
  const { idle, quarantine } = job;
  const { purpose, entry, onChosen } = wanted;
  const load = (sandbox: Workspace, has?: LoadOptions["has"]) =>
    orDestroy(sandbox, async () => {
      await loadWorkspace(sandbox.guest, quarantine, { ...wanted, has, lock: true, hasOrigin: purpose === "agent" });
      return {};
    });
  // A layer is of the base, and a follow-up's submodules and LFS files are its branch's.
  if (
    (entry || quarantine.baseListing.changes.length >= MIN_LAYERED_FILES) &&
    !(quarantine.lineage && quarantine.extras)
  ) {
    const layered = await (await import("./layers/index.js")).furnishFromLayer(job, launcher, wanted, load);
    if (layered) return layered;
  }
  const booted = purpose === "agent" ? idle.take(purpose) : undefined;
  const sandbox = await (booted?.ready ?? openSandbox(launcher, purpose));
  onChosen?.();
  return load(sandbox);
}
