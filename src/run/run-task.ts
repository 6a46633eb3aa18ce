import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Selection } from "../../provisioners/select.js";
import { TimeBudget } from "../budget/time.js";
import { MayflyError, toMayflyError } from "../core/errors.js";
import { sha256 } from "../evidence/journal-format.js";
import { loadSigningKey } from "../evidence/receipt/keys.js";
import type { RunResult } from "../evidence/result.js";
import { createRunFolder, quarantinePath, scratchPath } from "../evidence/store.js";
import { compileFilePolicy } from "../policy/files.js";
import { createQuarantine, squashCommits } from "../repo/quarantine.js";
import type { Source } from "../repo/source.js";
import { commitMessage, runAgent } from "./agent.js";
import { judgeCommits, preloadScan } from "./commits.js";
import { describeGrant } from "./describe-grant.js";
import { exportRun, queueExport } from "./export.js";
import { fetchSource, openForge } from "./forge/open.js";
import { runGate } from "./gate.js";
import type { Job } from "./job.js";
import { prepareLauncher } from "./launcher.js";
import type { RunOptions } from "./options.js";
import { cancellation, type Outcome, outcomeOfError } from "./outcome.js";
import { type Plan, planTask, selectFor } from "./plan.js";
import { publish } from "./publish.js";
import { attachReceipt } from "./receipt.js";
import { RunRecord } from "./record.js";
import { addressOf } from "./repository.js";
import { openRunBroker } from "./secrets.js";

async function attempt(job: Job, source: Source): Promise<Outcome> {
  const { run, plan, quarantine } = job;
  run.enter("executing");
  preloadScan();
  const work = await runAgent(job);
  // Only the agent has a use for them, so leases end here.
  await job.broker[Symbol.asyncDispose]();
  if (typeof work !== "string") return work;

  run.enter("verifying");
  const refusal = await run.stage(
    "check",
    () => judgeCommits(job, work),
    (outcome) => outcome === undefined,
  );
  if (refusal) return refusal;
  const commit = plan.grant.publish.squash
    ? await squashCommits(quarantine, work, commitMessage(job), run.signal)
    : work;
  run.facts.commit = commit;

  const failure = await runGate(job, commit);
  if (failure) return failure;
  if (!plan.grant.publish.enabled) return { reason: "verified", message: "The gate passed. Nothing was published." };
  return run.stage(
    "publish",
    () => publish(job, source, commit, () => attachReceipt(job, commit)),
    ({ reason }) => reason === "published",
  );
}

function recordInputs(run: RunRecord, { task, prompt, grant }: Plan): void {
  writeFileSync(join(run.folder.dir, "task.yaml"), task.bytes, { mode: 0o600 });
  writeFileSync(join(run.folder.dir, "prompt.txt"), prompt, { mode: 0o600 });
  const hashes = { taskSha256: sha256(task.bytes), promptSha256: sha256(prompt) };
  run.record({ type: "run.granted", ...hashes, grant: describeGrant(grant) });
}

async function drive(run: RunRecord, plan: Plan, { provisioner }: Selection): Promise<Outcome> {
  const { signal, folder } = run;
  recordInputs(run, plan);
  using clock = new TimeBudget(plan.grant.budget.timeMs, (reason) => run.stop(reason));
  await using broker = await openRunBroker(run, plan.grant.secrets, plan.config);
  run.redact = (text) => broker.redact(text);
  const scratch = scratchPath(folder.dir);
  using _scratch = { [Symbol.dispose]: () => rmSync(scratch, { recursive: true, force: true }) };

  const forge = await openForge(run, plan);
  await using source = await run.stage("fetch", () => fetchSource(plan, forge, scratch, signal));
  run.facts.base = source.base;
  const files = compileFilePolicy(plan.grant.files);
  const [quarantine, warnings] = await run.stage("filter", () =>
    Promise.all([
      createQuarantine({ source, folder: quarantinePath(folder.dir), files, branch: plan.branch, signal }),
      source.warnings(),
    ]),
  );
  run.warn(...warnings, ...quarantine.warnings);

  const launcher = await clock.excluding(() =>
    run.stage("image", () => prepareLauncher(run, plan, provisioner, plan.grant, { phases: plan.grant.trace, files })),
  );
  return await attempt({ run, plan, launcher, broker, forge, quarantine, base: source.base }, source);
}

async function runPlan(plan: Plan, options: RunOptions, signal: AbortSignal): Promise<RunResult> {
  const selection = await selectFor(plan, options, signal);
  const key = loadSigningKey(plan.places.home);
  using run = new RunRecord(createRunFolder(plan.places.home, "runs", plan.id), {
    name: plan.grant.name,
    repository: addressOf(plan.repository.location),
    selection,
    key,
    listeners: options,
    signal,
  });
  queueExport(plan, run.folder);
  try {
    return run.finish(await drive(run, plan, selection));
  } catch (error) {
    const outcome = outcomeOfError(error, run.signal);
    if (!(error instanceof MayflyError && error.isInputError) || run.facts.image) return run.finish(outcome);
    // Such as a base that does not exist. The run is kept only if it did something outside, like minting a token.
    const { error: told = error } = run.finish(outcome);
    if (!run.hadEffects) rmSync(run.folder.dir, { recursive: true });
    throw new MayflyError(error.code, told.message, told.remedy);
  }
}

/**
 * Runs a task from its file to its branch. It resolves however the run ends, with both sandboxes destroyed. It rejects,
 * with a `MayflyError`, only when no run could start: a bad task or config, or a machine that cannot make a sandbox.
 */
export async function runTask(options: RunOptions | string = {}): Promise<RunResult> {
  const settings = typeof options === "string" ? { task: options } : options;
  const signal = settings.signal ?? new AbortController().signal;
  try {
    const plan = await planTask(settings);
    return await exportRun(plan, await runPlan(plan, settings, signal), signal);
  } catch (error) {
    throw signal.aborted ? cancellation() : toMayflyError(error);
  }
}
