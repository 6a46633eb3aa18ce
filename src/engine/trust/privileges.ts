import { FORGE_TOKEN } from "../../spec/fields.js";
import type { Plan } from "../plan.js";

export const useOf = ({ name, hosts }: Plan["grant"]["secrets"][number]) =>
  `use the secret ${name} on ${hosts.join(", ")}`;

/** What only the operator's word can give. A secret with `repos` has that word already, or the plan would have failed. */
export function listPrivileges({ roles, grant, config, forge, task }: Plan): string[] {
  const secrets = Object.values(roles).flatMap((role) => role?.grant.secrets ?? []);
  return [
    ...secrets.filter(({ name }) => config.secrets.get(name)?.repos === undefined).map(useOf),
    ...(forge?.needs.includes("agent") ? [`use ${FORGE_TOKEN} on ${forge.url}`] : []),
    ...grant.files.unprotect.map(({ glob }) => `change ${glob}, where it is protected by default`),
    ...(grant.files.unhide ?? []).map(({ glob }) => `read ${glob}, where it is hidden by default`),
    ...(task.value.recall ? ["search the prompts, notes and reviews of earlier runs"] : []),
    ...Object.entries(grant.trace).flatMap(([phase, isOn]) => (isOn ? [] : [`run its ${phase} untraced`])),
  ];
}
