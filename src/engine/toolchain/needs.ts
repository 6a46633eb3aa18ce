// What a run's repository and task add to its image.
import { REPO_LIMITS } from "../../repo/limits.js";
import type { Source } from "../../repo/source.js";
import { MODE } from "../../repo/trees.js";
import { grantAdditions, type ProjectNeeds } from "../../spec/tools/grant.js";
import { ALL_LOCK_FILES } from "../../spec/tools/managers.js";
import { findPins, needsCompiler, PIN_FILES } from "../../spec/tools/pins.js";
import { keep } from "../keep-texts.js";
import type { Plan } from "../plan.js";
import type { RunRecord } from "../record.js";
import type { Role } from "../roles.js";

const READ_FILES = new Set([...PIN_FILES, ...ALL_LOCK_FILES, "setup.py"]);
/** More is refused, so there is no use in keeping it. */
const MAX_PINS = 100;
const MAX_PIN_LENGTH = 201;

/** Only the base is read, so no agent chooses the tools of its own gate. */
export async function readNeeds({ task }: Plan, source: Source): Promise<ProjectNeeds> {
  const root = await source.listRoot();
  const plain = [...root].filter(([name, { mode }]) => READ_FILES.has(name) && mode.startsWith(MODE.file.slice(0, 3)));
  const read = (id: string) => source.read((reader) => reader.read(id, "blob", REPO_LIMITS.gitOutputBytes));
  const texts = new Map(
    await Promise.all(plain.map(async ([name, { id }]) => [name, new TextDecoder().decode(await read(id))] as const)),
  );
  const files = { has: (name: string) => root.has(name), read: (name: string) => texts.get(name) ?? "" };
  const { setup = [], gate } = task.value;
  const usesNpm = [...setup, ...gate].some((command) => /\bnp[mx] /.test(command));
  const pins = [...findPins(files), ...(usesNpm ? [{ name: "node", version: "*", origin: "the task" }] : [])];
  const makesC =
    root.has("Makefile") &&
    texts.size === 0 &&
    (await source.listBase()).changes.some(({ path }) => /\.c(c|pp)?$/.test(path));
  return {
    pins: pins
      .slice(0, MAX_PINS)
      .map((pin) => ({ ...pin, name: pin.name.slice(0, 80), version: pin.version.slice(0, MAX_PIN_LENGTH) })),
    compiler: makesC || needsCompiler(files),
  };
}

export function equip({ task, config }: Plan, { grant: { sandbox }, preset }: Role, needs: ProjectNeeds) {
  return { ...sandbox, additions: grantAdditions(task, sandbox.image, needs, config, preset?.packages) };
}

/** Keeps what it found, so that `resume` can tell the image before it has fetched anything. */
export async function planToolchain(run: RunRecord, plan: Plan, source: Source) {
  const needs = await readNeeds(plan, source);
  run.warn(...equip(plan, plan.roles.agent, needs).additions.warnings);
  keep(run, "toolchain", JSON.stringify(needs));
  return (role: Role) => equip(plan, role, needs);
}
