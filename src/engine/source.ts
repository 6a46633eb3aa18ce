import { together } from "../base/together.js";
import { isJailed } from "../jail/spawn.js";
import { quarantinePath } from "../journal/store.js";
import { createQuarantine, type Quarantine } from "../repo/quarantine.js";
import type { Source } from "../repo/source.js";
import { type ForgeSession, fetchSource } from "./forge/open.js";
import type { Job } from "./job.js";
import type { Plan } from "./plan.js";
import type { RunRecord } from "./record.js";

export async function openBase(
  run: RunRecord,
  plan: Plan,
  forge: ForgeSession | undefined,
  scratch: string,
): Promise<Source> {
  const { facts, signal } = run;
  if (plan.continues) return (await import("./follow-up/source.js")).openFollowed(run, plan, forge, scratch);
  const open = (base: string | undefined) => fetchSource({ ...plan, base }, forge, scratch, signal);
  if (facts.base !== null) return (await import("./resume/base.js")).reopenBase(run, facts.base, open);
  const source = plan.isDirty
    ? await (await import("./dirty.js")).openWithUncommitted(run, plan, scratch, open)
    : await open(plan.base);
  if (source.location.kind === "local" && forge?.plan.needs.includes("push") && !plan.sendsUnpushed) {
    await (await import("./forge/unpushed.js")).refuseUnpushed(plan, forge, source, scratch, signal);
  }
  run.record({ type: "run.pinned", base: source.base, baseBranch: source.baseBranch });
  return source;
}

/** Fills the run's quarantine with what a sandbox may see. If its inspector fails, the run stops. */
export async function filterSource(job: Pick<Job, "run" | "plan" | "forge" | "source">, scratch: string) {
  const { run, plan, source } = job;
  const filtering = createQuarantine({
    source,
    folder: quarantinePath(run.folder.dir),
    scratch,
    isJailed: isJailed(plan.config),
    cache: plan.places.cache,
    files: plan.grant.files,
    branch: plan.branch,
    signal: run.signal,
    takeInspector: (folders) => run.spares?.takeInspector(plan, folders, run.signal),
  });
  const completing = filtering.then(
    async (quarantine): Promise<Quarantine> =>
      quarantine.hasExtras
        ? (await import("./extras.js")).withExtras(job, { quarantine, source, scratch })
        : quarantine,
  );
  const [quarantine, warnings] = await together(completing, source.warnings()).catch(async (error: unknown) => {
    await (await filtering.catch(() => undefined))?.[Symbol.asyncDispose]();
    throw error;
  });
  const { failed } = quarantine;
  if (failed.aborted) run.stop(failed.reason);
  failed.addEventListener("abort", () => run.stop(failed.reason));
  run.warn(...warnings, ...quarantine.warnings);
  return quarantine;
}
