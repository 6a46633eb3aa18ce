// The evaluator has an account and a home of its own. What it starts of the commit's code runs as the agent.

import { randomBytes } from "node:crypto";
import { asLines, borrowing, gitFailed, tryGit } from "../repo/git.js";
import { runOrFail } from "../repo/guest-git.js";
import { standInsIn } from "../repo/packs.js";
import { listChanges } from "../repo/partial-commit.js";
import { commitOnTop } from "../repo/rewriting.js";
import { shellScript } from "../repo/scripts.js";
import { blobsIn, type RawPath, splitAtNul } from "../repo/trees.js";
import type { Guest } from "../sandbox/guest.js";
import { AGENT_HOME, EVALUATOR, GUEST_FILES, WORKSPACE } from "../sandbox/layout.js";
import { perlCommand, readShippedScript } from "../sandbox/shell-script.js";
import { EVIDENCE_FOLDER } from "./artifacts.js";
import { maxBytesOf } from "./handover.js";
import type { Job } from "./job.js";
import type { Role } from "./roles.js";

const PROGRAMS = "evaluator-programs.pl";
/** Empty, and root's. An agent takes instructions, settings and hooks from the folder that it starts in. */
const START_FOLDER = `${GUEST_FILES}/start`;
const random = () => randomBytes(12).toString("hex");

/** The evaluator's own scripts are the base's files that name the verdict. Gives them, and the commit with them put back. */
export async function withOwnScripts(
  { run, quarantine, base }: Job,
  commit: string,
): Promise<{ commit: string; scripts: RawPath[] }> {
  const gitDir = quarantine.baseGitDir;
  const args = ["grep", "-lzIF", "MAYFLY_VERDICT_FILE", base, "--", ":!*.md"];
  const { stdout, stderr } = await tryGit({ gitDir, env: borrowing(standInsIn(gitDir)) }, args, { signal: run.signal });
  // The exit code cannot tell: it is 1 for no match, and is not changed by a file that could not be read.
  if (stderr !== "") throw gitFailed(args, stderr);
  const scripts = splitAtNul(stdout).map((row) => row.slice(`${base}:`.length));
  const changed = (await listChanges(quarantine, commit, run.signal)).filter(({ path }) => scripts.includes(path));
  if (changed.length === 0) return { commit, scripts };
  run.warn("The commit changes a script of the evaluator's, which ran as the base has it.");
  return {
    commit: await commitOnTop(
      quarantine,
      commit,
      new Map(changed.map(({ path, before }) => [path, before])),
      run.signal,
    ),
    scripts,
  };
}

export class EvaluatorHome {
  readonly path = `/var/tmp/evaluator.${random()}`;
  /** Its name cannot be guessed, so no link of the commit's can lead one of the evaluator's writes there. */
  readonly verdictFile = `${this.path}/verdict-${random()}.json`;
  readonly promptFile = `${this.path}/prompt.txt`;
  readonly planFile = `${this.path}/plan.txt`;
  readonly #tools = `${this.path}/.mayfly`;

  constructor(
    private readonly job: Job,
    private readonly guest: Guest,
  ) {}

  /** No process of the agent's may be left. */
  async furnish(commit: string, texts: { readonly prompt: string; readonly plan: string }): Promise<void> {
    const { quarantine, run } = this.job;
    const { signal } = run;
    const files = {
      [this.promptFile]: texts.prompt,
      [this.planFile]: texts.plan,
      [`${this.#tools}/programs`]: readShippedScript(PROGRAMS),
      [`${this.#tools}/shell`]: readShippedScript("evaluator.bash"),
      [`${this.#tools}/changed`]: asLines(blobsIn(await listChanges(quarantine, commit, signal))),
    };
    await this.guest.writeFiles(
      Object.entries(files).map(([path, content]) => ({ path, content })),
      signal,
    );
    const handOver = `mkdir -p ${START_FOLDER} && chmod 700 ${this.path} ${this.#tools}/programs && chown -R ${EVALUATOR.uid} ${this.path}`;
    await runOrFail(this.guest, "make the evaluator's home", handOver, { user: "root", signal });
    const share = `chmod g+rx ${AGENT_HOME}; chmod -Rf g+w ${WORKSPACE} ${EVIDENCE_FOLDER}`;
    await this.guest.runScript(share, { user: "agent", signal });
  }

  /** A preset's own command is the operator's, so all that it names is the evaluator. */
  stepFor({ command, preset }: Role) {
    const script =
      shellScript("evaluator-step.sh", this.#tools, ...(preset ? ["as-evaluator", START_FOLDER] : [])) + command;
    return { scripts: [script], evaluator: { home: this.path, beside: `exec ${perlCommand(PROGRAMS, "serve")}` } };
  }

  async readVerdict(): Promise<Buffer> {
    const path = this.verdictFile;
    const script = `[ -L ${path} ] || [ ! -f ${path} ] || head -c ${maxBytesOf("verdict") + 1} ${path}`;
    return (await this.guest.runScript(script, { user: "root", signal: this.job.run.signal })).stdout;
  }
}
