import { MayflyError } from "../../base/errors.js";
import { matchesRepository } from "../../policy/repositories.js";
import type { Config } from "../config/index.js";
import type { Located } from "../document.js";
import { FORGE_TOKEN } from "../fields.js";
import type { Task } from "../task/schema.js";
import type { SecretGrant } from "./access.js";

/** `addresses` are the names of the repository that the run works on: its URL, or its folder and its origin. */
export function grantSecrets(
  task: Located<Task>,
  config: Config,
  addresses: readonly string[],
  ofPreset?: Pick<SecretGrant, "name" | "header">,
): SecretGrant[] {
  const names = task.value.secrets ?? [];
  return [...new Set(names)]
    .filter((name) => name !== FORGE_TOKEN)
    .map((name) => {
      const asking = `${task.originOf("secrets", names.indexOf(name))}: the task asks for the secret ${name}`;
      const offer = config.secrets.get(name);
      if (offer === undefined) {
        const remedy = `Add ${name} under "secrets" in ${config.pathOf("secrets")}, or remove it from the task.`;
        throw new MayflyError("unknown_secret", `${asking}, which the config lacks.`, remedy);
      }
      if (task.value.env && Object.hasOwn(task.value.env, name)) {
        throw new MayflyError("bad_task", `${asking}, and also sets it under env.`, `Remove ${name} from env.`);
      }
      const { repos, ...grant } = offer;
      if (repos && !addresses.some((address) => repos.some((pattern) => matchesRepository(pattern, address)))) {
        const remedy = `If this repository may use it, add ${addresses[0]} to secrets.${name}.repos in ${config.pathOf("secrets")}.`;
        throw new MayflyError("secret_not_allowed", `${asking}, which is kept for other repositories.`, remedy);
      }
      return { ...grant, header: grant.header ?? (name === ofPreset?.name ? ofPreset.header : "authorization") };
    });
}
