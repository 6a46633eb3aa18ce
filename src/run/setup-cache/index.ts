import { appendFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { MayflyError, messageOf } from "../../core/errors.js";
import type { ScriptOptions, ScriptResult } from "../../core/guest.js";
import { logPath } from "../../evidence/logs.js";
import type { Job, SetupPhase } from "../job.js";
import type { OpenSandbox } from "../launcher.js";
import type { PhaseResult } from "../phase.js";
import { keyFor } from "./key.js";
import { DEFAULT_CACHE_BYTES } from "./limits.js";
import { DOES_NOT_FIT, packScript, surveyScript, unpackScript } from "./scripts.js";
import { type Entry, SetupStore } from "./store.js";

const SHORT_KEY = 12;

function outputOf({ exitCode, stdout, stderr }: ScriptResult): Buffer {
  if (exitCode === 0) return stdout;
  throw new Error(stderr.trim().split("\n")[0] || `its script exited ${exitCode}`);
}

/** The cache's dealings with one fresh sandbox. */
class CachedSetup {
  readonly #store: SetupStore;

  constructor(
    private readonly job: Job,
    private readonly sandbox: OpenSandbox,
    private readonly phase: SetupPhase,
    private readonly key: string,
  ) {
    const { places, config } = job.plan;
    this.#store = new SetupStore(join(places.cache, "setup"), config.setupCache?.size ?? DEFAULT_CACHE_BYTES);
  }

  /** After `spoilt`, the sandbox may hold part of an archive. */
  async restore(): Promise<"restored" | "missed" | "spoilt"> {
    const { run } = this.job;
    await using entry = await this.#store.open(this.key).catch((error: unknown) => this.#drop(error));
    if (entry === undefined) return "missed";
    const unpack = () => this.#unpack(entry).catch((error: unknown) => this.#drop(error));
    const fits = await run.stage(`${this.phase}-cached`, unpack, (each) => each !== undefined);
    if (!fits) return fits === undefined ? "spoilt" : "missed";

    run.record({ type: "setup.restored", ...entry.label }, { phase: this.phase, sandboxId: this.sandbox.id });
    const sentence = `Set-up was restored from the cache: what it did is in the journal of run ${entry.label.madeBy}.`;
    run.facts.unobserved = [...new Set([...run.facts.unobserved, sentence])];
    const log = logPath(run.folder.dir, this.phase);
    mkdirSync(dirname(log), { recursive: true, mode: 0o700 });
    appendFileSync(log, `[mayfly: ${sentence}]\n`, { mode: 0o600 });
    return "restored";
  }

  async runAndCapture(runCommands: () => Promise<PhaseResult>): Promise<PhaseResult> {
    const { run } = this.job;
    const giveUp = (error: unknown) => this.#warn("What setup made was not cached", error);
    const survey = await this.#run(surveyScript()).then(outputOf).catch(giveUp);
    const result = await runCommands();
    if (result.failure || survey === undefined) return result;
    const capture = () =>
      this.#store.put(this.key, run.folder.id, async (stdout) => {
        outputOf(await this.#run(packScript(), { stdin: survey, stdout }));
      });
    const label = await run.stage(`${this.phase}-save`, capture).catch(giveUp);
    if (label) run.record({ type: "setup.cached", ...label }, { phase: this.phase, sandboxId: this.sandbox.id });
    return result;
  }

  async #unpack(entry: Entry): Promise<boolean> {
    const stdin = entry.read();
    using _stdin = { [Symbol.dispose]: () => void stdin.destroy() };
    const result = await this.#run(unpackScript(), { stdin });
    if (result.exitCode === DOES_NOT_FIT) return false;
    outputOf(result);
    return true;
  }

  #run(script: string, streams?: Pick<ScriptOptions, "stdin" | "stdout">): Promise<ScriptResult> {
    return this.sandbox.guest.runScript(script, { user: "agent", signal: this.job.run.signal, ...streams });
  }

  async #drop(error: unknown): Promise<undefined> {
    this.#warn(`The set-up cache's entry ${this.key.slice(0, SHORT_KEY)} was dropped, and setup ran`, error);
    await this.#store.drop(this.key).catch((cause: unknown) => this.#warn("The entry could not be removed", cause));
    return undefined;
  }

  /** A run can do without its cache, but not without its sandbox. */
  #warn(what: string, error: unknown): undefined {
    const { run } = this.job;
    if (run.signal.aborted || (error instanceof MayflyError && error.code === "sandbox_lost")) throw error;
    run.warn(`${what}: ${messageOf(error).replace(/\.$/, "")}.`);
    return undefined;
  }
}

/** For a sandbox in which nothing has run since this commit was checked out. */
export async function setUpThroughCache(
  job: Job,
  sandbox: OpenSandbox,
  { phase, commit }: { readonly phase: SetupPhase; readonly commit: string },
  runCommands: () => Promise<PhaseResult>,
): Promise<PhaseResult> {
  const key = await keyFor(job, sandbox.launcher, commit);
  if (key === undefined) return runCommands();
  const cache = new CachedSetup(job, sandbox, phase, key);
  const found = await cache.restore();
  if (found === "restored") return { steps: [] };
  // Any commit but the base holds an agent's work.
  return found === "missed" && commit === job.base ? cache.runAndCapture(runCommands) : runCommands();
}
