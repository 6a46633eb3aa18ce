import { appendFileSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { MayflyError, messageOf } from "../../base/errors.js";
import { logPath } from "../../journal/logs.js";
import { joinWithNul } from "../../repo/trees.js";
import type { ScriptOptions, ScriptResult, TraceOptions } from "../../sandbox/guest.js";
import type { Job, SetupPhase, Workspace } from "../job.js";
import type { OpenSandbox } from "../launcher.js";
import type { PhaseResult } from "../phase.js";
import { keyFor, recipeOf } from "./key.js";
import { outputOf, packScript, surveyScript } from "./scripts.js";
import { type Label, type SetupStore, storeOf } from "./store.js";
import { unpack } from "./unpack.js";
import { UseCollector } from "./uses.js";

const SHORT_KEY = 12;

type RunCommands = (onUse?: TraceOptions["onUse"]) => Promise<PhaseResult>;

function recordRestored({ run }: Job, { id }: OpenSandbox, phase: SetupPhase, label: Label): void {
  run.record({ type: "setup.restored", ...label }, { phase, sandboxId: id });
  const sentence = `Set-up was restored from the cache: what it did is in the journal of run ${label.madeBy}.`;
  run.note({ unobserved: [sentence] });
  const log = logPath(run.folder.dir, phase);
  mkdirSync(dirname(log), { recursive: true, mode: 0o700 });
  appendFileSync(log, `[mayfly: ${sentence}]\n`, { mode: 0o600 });
}

/** The cache's dealings with one fresh sandbox. */
class CachedSetup {
  readonly #store: SetupStore;
  readonly #recipe: string;

  constructor(
    private readonly job: Job,
    private readonly sandbox: OpenSandbox,
    private readonly phase: SetupPhase,
    private readonly commit: string,
  ) {
    this.#store = storeOf(job.plan);
    this.#recipe = recipeOf(job, sandbox.launcher);
  }

  /** After `spoilt`, the sandbox may hold part of an archive. */
  async restore(): Promise<"restored" | "missed" | "spoilt"> {
    const { run } = this.job;
    const uses = await this.#store.readUses(this.#recipe);
    if (uses === undefined) return "missed";
    const key = await keyFor(this.job, this.#recipe, uses, this.commit);
    await using entry = await this.#store.open(key).catch((error: unknown) => this.#drop(key, error));
    if (entry === undefined) return "missed";
    const tryUnpack = () =>
      unpack(this.sandbox.guest, entry, run.signal).then(
        (touched) => touched !== undefined,
        (error: unknown) => this.#drop(key, error),
      );
    const fits = await run.stage(`${this.phase}-cached`, tryUnpack, (each) => each !== undefined);
    if (!fits) return fits === undefined ? "spoilt" : "missed";
    recordRestored(this.job, this.sandbox, this.phase, entry.label);
    return "restored";
  }

  async runAndCapture(runCommands: RunCommands): Promise<PhaseResult> {
    const { run, plan, quarantine } = this.job;
    const giveUp = (error: unknown) => this.#warn("What setup made was not cached", error);
    const survey = await this.#run(surveyScript()).then(outputOf).catch(giveUp);
    const collector = new UseCollector(quarantine.baseListing, !plan.grant.trace.setup);
    const result = await runCommands(collector.add);
    // What it made with a granted host must not reach a run that lacks the grant.
    const hadGrant = await this.sandbox.launcher.grants?.widens(plan.grant.network.setup.policy.key);
    if (result.failure || survey === undefined || hadGrant) return result;
    const capture = async () => {
      const { uses } = collector;
      const stdin = Buffer.concat([survey, joinWithNul(["", ...uses.paths.map(([path]) => `./${path}`)])]);
      const key = await keyFor(this.job, this.#recipe, uses, this.commit);
      const label = await this.#store.put(key, run.folder.id, async (stdout) => {
        outputOf(await this.#run(packScript(), { stdin, stdout }));
      });
      await this.#store.writeUses(this.#recipe, uses);
      return label;
    };
    const label = await run.stage(`${this.phase}-save`, capture).catch(giveUp);
    if (label) run.record({ type: "setup.cached", ...label }, { phase: this.phase, sandboxId: this.sandbox.id });
    return result;
  }

  #run(script: string, streams?: Pick<ScriptOptions, "stdin" | "stdout">): Promise<ScriptResult> {
    return this.sandbox.guest.runScript(script, { user: "agent", signal: this.job.run.signal, ...streams });
  }

  async #drop(key: string, error: unknown): Promise<undefined> {
    this.#warn(`The set-up cache's entry ${key.slice(0, SHORT_KEY)} was dropped, and setup ran`, error);
    await this.#store.drop(key).catch((cause: unknown) => this.#warn("The entry could not be removed", cause));
    return undefined;
  }

  /** A run can do without its cache, but not without its sandbox. */
  #warn(what: string, error: unknown): undefined {
    const { run } = this.job;
    const isLost = error instanceof MayflyError && (error.code === "sandbox_lost" || error.code === "child_failed");
    if (run.signal.aborted || isLost) throw error;
    run.warn(`${what}: ${messageOf(error).replace(/\.$/, "")}.`);
    return undefined;
  }
}

/** For a sandbox in which nothing has run since this commit was checked out. */
export async function setUpThroughCache(
  job: Job,
  sandbox: Workspace,
  { phase, commit }: { readonly phase: SetupPhase; readonly commit: string },
  runCommands: RunCommands,
): Promise<PhaseResult> {
  const { unpacked } = sandbox;
  if (unpacked) {
    await job.run.stage(`${phase}-cached`, async () => recordRestored(job, sandbox, phase, unpacked.label));
    return { steps: [] };
  }
  const cache = new CachedSetup(job, sandbox, phase, commit);
  const found = await cache.restore();
  if (found === "restored") return { steps: [] };
  // Any commit but the base holds an agent's work.
  return found === "missed" && commit === job.base ? cache.runAndCapture(runCommands) : runCommands();
}
