// What is added to a task's image: what the task names and the repository pins, within the ceiling.
import { MayflyError } from "../../base/errors.js";
import type { Config } from "../config/index.js";
import type { Located } from "../document.js";
import { aboveCeiling } from "../grant/bounds.js";
import type { Task } from "../task/schema.js";
import { MAX_TOOLS, toolName } from "../task/tools-keys.js";
import { requestFor, type ToolRequest, usualName } from "./catalog.js";
import type { Pin } from "./pins.js";

/** What the base commit says of itself. */
export interface ProjectNeeds {
  readonly pins: readonly Pin[];
  readonly compiler: boolean;
}

export interface Additions {
  readonly tools: readonly (ToolRequest & {
    /** As it was written, which the image's own version may meet. */
    readonly asked: string;
  })[];
  readonly packages: readonly string[];
  /** The packages of the agent's preset. Like the compiler, they are done without where nothing can be added. */
  readonly forAgent?: readonly string[];
  readonly compiler: boolean;
  readonly warnings: readonly string[];
}

function checkPackages({ value: { packages = [] }, originOf }: Located<Task>, { ceilings, images }: Config): void {
  const limits = ceilings.filter(({ value }) => value.packages !== undefined);
  for (const [index, name] of packages.entries()) {
    const asked = `${originOf("packages", index)}: packages asks for ${name}`;
    const limit = limits.find(
      ({ value }) => !value.packages?.some((each) => [name, name.split("=")[0]].includes(each)),
    );
    if (limit) throw aboveCeiling(asked, limit.originOf("packages"));
    if (images.allow === undefined || limits.length > 0) continue;
    const remedy = "List it under ceiling.packages, or use an image that has it.";
    throw new MayflyError("above_ceiling", `${asked}, but the config's images.allow fixes the images.`, remedy);
  }
}

export function grantAdditions(
  task: Located<Task>,
  image: string,
  needs: ProjectNeeds,
  config: Config,
  ofPreset: readonly string[] = [],
): Additions {
  const { tools: named = {}, packages = [] } = task.value;
  checkPackages(task, config);
  // The operator's own image was made for the job, so only the task adds to it.
  const followsProject = named !== false && !config.images.custom.has(image);
  const own = Object.entries(named || {}).map(([name, version]) => ({
    name,
    version,
    origin: task.originOf("tools", name),
  }));
  const seen = new Set<string>();
  const tools: Additions["tools"][number][] = [];
  const warnings: string[] = [];
  for (const { version, origin, ...pin } of [...own, ...(followsProject ? needs.pins : [])]) {
    const name = usualName(pin.name);
    if (seen.has(name)) continue;
    seen.add(name);
    if (version === false || version === "system") continue;
    if (!toolName.safeParse(name).success) {
      warnings.push(`${origin} names ${JSON.stringify(name.slice(0, 80))}, which Mayfly does not install.`);
      continue;
    }
    const limit = config.ceilings.find(({ value }) => value.tools?.includes(name) === false);
    if (limit && version === "*" && name === "node") continue;
    if (limit) throw aboveCeiling(`${origin} asks for the tool ${name}`, limit.originOf("tools"));
    tools.push({ ...requestFor({ name, version, origin }), asked: version });
  }
  if (seen.size > MAX_TOOLS) {
    const remedy = "Set tools: false in the task, and use an image that has them.";
    throw new MayflyError("limit_exceeded", `The repository names over ${MAX_TOOLS} tools.`, remedy);
  }
  const compiles = needs.compiler || tools.some(({ name }) => name === "rust");
  const compiler = followsProject && compiles && (config.images.allow?.includes("native") ?? true);
  const forAgent = followsProject && config.images.allow === undefined ? ofPreset : [];
  return { tools, packages, forAgent, compiler, warnings };
}
