import { sha256 } from "../journal/format.js";
import type { FileRule } from "../policy/files.js";
import type { Grant } from "../spec/grant/index.js";
import type { PhaseAccess } from "../spec/grant/network.js";
import type { Plan } from "./plan.js";
import type { Role } from "./roles.js";

const globs = (rules: readonly FileRule[]) => rules.map(({ glob }) => glob);

export const describeAccess = ({ policy }: PhaseAccess) => policy.allow.map(({ mirror: _, ...rule }) => rule);

/** The effective policy as plain data, without where secrets are kept or how mirrors are reached. */
export const describeGrant = ({
  name,
  policies,
  network,
  providerTools,
  files,
  secrets,
  trace,
  budget,
  sandbox,
  publish,
}: Grant) => ({
  name,
  policies,
  network: {
    setup: describeAccess(network.setup),
    agent: describeAccess(network.agent),
    gate: describeAccess(network.gate),
    providerTools,
    deny: network.agent.policy.deny.map(({ host }) => host),
  },
  files: {
    read: files.read.map(globs),
    write: files.write.map(globs),
    hide: globs(files.hide),
    protect: globs(files.protect),
    protectedByDefault: globs(files.defaultProtect),
    unprotect: globs(files.unprotect),
    unhide: files.unhide?.length ? globs(files.unhide) : undefined,
  },
  secrets: secrets.map(({ name, hosts, header, query }) => ({ name, hosts, header, query })),
  trace,
  budget,
  sandbox: { image: sandbox.image, layer: sandbox.layer, ...sandbox.limits },
  publish,
});

/** An optional role has the agent's grant, but for what its own preset and image add. */
function describeRole({ grant }: Role) {
  const { network, secrets, sandbox } = describeGrant(grant);
  return { network: network.agent, secrets, image: sandbox.image, layer: sandbox.layer };
}

export const describePolicy = ({ grant, roles: { planner, evaluator }, task, isReport }: Plan) => ({
  ...describeGrant(grant),
  prove: task.value.prove,
  // Absent for a task that has none of these, as the hash of its policy may be pinned.
  expect: isReport ? ("report" as const) : undefined,
  gateFiles: task.value.gateFiles,
  recall: task.value.recall || undefined,
  tools: task.value.tools,
  packages: task.value.packages,
  outputs: task.value.outputs,
  labels: task.value.labels,
  planner: planner && describeRole(planner),
  evaluator: evaluator && describeRole(evaluator),
});

/** Apart from the policy, whose hash may be pinned for many operators. */
export const describeAgentSettings = ({ roles: { agent, planner, evaluator } }: Plan) =>
  [agent, planner, evaluator].flatMap((role) => (role?.preset ? { role: role.name, ...role.preset.settings } : []));

export const grantedEvent = (plan: Plan) =>
  ({
    type: "run.granted",
    taskSha256: sha256(plan.task.bytes),
    promptSha256: sha256(plan.prompt),
    grant: describePolicy(plan),
    agentSettings: describeAgentSettings(plan),
  }) as const;
