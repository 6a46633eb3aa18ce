import type { AgentPreset } from "../spec/agents/resolve.js";
import { checkImageName } from "../spec/config/image.js";
import type { Config } from "../spec/config/index.js";
import type { Located } from "../spec/document.js";
import { type Grant, grantTask, type RepositoryFacts } from "../spec/grant/index.js";
import type { Task } from "../spec/task/schema.js";

export type RoleName = "agent" | "planner" | "evaluator";

/** A command that gets a prompt, the agent's network and secrets, and a sandbox of its own. */
export interface Role {
  readonly name: RoleName;
  readonly command: string;
  readonly preset: AgentPreset | undefined;
  /** The role's own, beside the task's. */
  readonly prompt: string;
  readonly grant: Grant;
}

export interface Roles {
  readonly agent: Role;
  readonly planner: Role | undefined;
  readonly evaluator: Role | undefined;
}

interface Asking {
  readonly task: Located<Task>;
  readonly config: Config;
  readonly repository: RepositoryFacts;
  readonly prompt: string;
}

async function planRole(name: RoleName, { task, config, repository, prompt }: Asking): Promise<Role> {
  const { agent } = task.value;
  const preset =
    agent.preset === undefined
      ? undefined
      : await (await import("../spec/agents/resolve.js")).resolveAgent(task, config, prompt, name);
  const grant = await grantTask(task, config, repository, preset);
  checkImageName(config.images, grant.sandbox.image, task.originOf("sandbox", "image"));
  return { name, command: preset?.command ?? agent.run ?? "", preset, prompt: agent.prompt ?? "", grant };
}

/** Plans the task as if this role were its agent, so that the role passes the same checks. */
async function planOptionalRole(name: "planner" | "evaluator", asking: Asking): Promise<Role | undefined> {
  const { value, originOf } = asking.task;
  const asked = value[name];
  if (asked === undefined) return undefined;
  const { image, ...agent } = asked;
  const task: Located<Task> = {
    value: { ...value, agent, sandbox: { ...value.sandbox, image: image ?? value.sandbox?.image } },
    originOf(first = "", ...rest) {
      const isOwn = first === "agent" || (first === "sandbox" && rest[0] === "image" && image !== undefined);
      return originOf(isOwn ? name : first, ...rest);
    },
  };
  return planRole(name, { ...asking, task });
}

export async function planRoles(asking: Asking): Promise<Roles> {
  for (const [name, { image }] of Object.entries(asking.task.value.services ?? {}))
    if (image) checkImageName(asking.config.images, image, asking.task.originOf("services", name, "image"));
  const agent = await planRole("agent", asking);
  const planner = await planOptionalRole("planner", asking);
  const evaluator = await planOptionalRole("evaluator", asking);
  // One budget serves all three, and it is the agent's grant that has it.
  const presets = [agent, planner, evaluator].flatMap((role) => role?.preset ?? []);
  const hasRules = Object.values(agent.grant.network).some(({ policy }) => policy.allow.length > 0);
  if (presets.length === 0 && !hasRules && !asking.task.value.recall) return { agent, planner, evaluator };
  const grant = await (await import("./model-spend.js")).planSpend(
    agent.grant,
    presets,
    asking.task.value,
    asking.config,
  );
  return { agent: { ...agent, grant }, planner, evaluator };
}
