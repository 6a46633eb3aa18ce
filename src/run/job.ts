import type { Broker } from "../broker/broker.js";
import type { Environment } from "../core/guest.js";
import type { Quarantine } from "../repo/quarantine.js";
import { loadWorkspace } from "../repo/workspace.js";
import type { ForgeSession } from "./forge/open.js";
import { type Launcher, type OpenSandbox, openSandbox } from "./launcher.js";
import { type PhaseResult, runPhase } from "./phase.js";
import type { Plan } from "./plan.js";
import type { RunRecord } from "./record.js";

const MAX_PATHS_IN_A_SENTENCE = 10;

/** A run whose repository has been fetched and whose image is ready. */
export interface Job {
  readonly run: RunRecord;
  readonly plan: Plan;
  readonly launcher: Launcher;
  readonly broker: Broker;
  readonly forge: ForgeSession | undefined;
  readonly quarantine: Quarantine;
  readonly base: string;
}

export const environmentOf = ({ plan, base }: Job): Environment => ({
  ...plan.task.value.env,
  MAYFLY_RUN_ID: plan.id,
  MAYFLY_BASE: base,
  MAYFLY_BRANCH: plan.branch,
});

/** A fresh sandbox with this commit checked out. */
export function openWorkspace(job: Job, role: "agent" | "gate", commit: string): Promise<OpenSandbox> {
  return job.run.stage(role === "agent" ? "boot" : "gate-boot", async () => {
    const sandbox = await openSandbox(job.launcher, role);
    try {
      await loadWorkspace(sandbox.guest, job.quarantine, { commit, lock: true, signal: job.run.signal });
      return sandbox;
    } catch (error) {
      await sandbox[Symbol.asyncDispose]();
      throw error;
    }
  });
}

/** Gives nothing for a task that has no set-up. */
export async function runSetup(
  job: Job,
  sandbox: OpenSandbox,
  phase: "setup" | "gate-setup",
): Promise<PhaseResult | undefined> {
  const commands = job.plan.task.value.setup ?? [];
  if (commands.length === 0) return undefined;
  return runPhase(sandbox, { phase, commands, access: job.plan.grant.network.setup, env: environmentOf(job) });
}

export function listPaths(paths: readonly string[]): string {
  const more = paths.length - MAX_PATHS_IN_A_SENTENCE;
  return paths.slice(0, MAX_PATHS_IN_A_SENTENCE).join(", ") + (more > 0 ? ` and ${more} more` : "");
}
