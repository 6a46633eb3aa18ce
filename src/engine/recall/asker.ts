import type { RecallOptions } from "../../recall/index.js";
import { reachOf } from "../../recall/reach.js";
import { describePolicy } from "../describe-grant.js";
import type { Plan } from "../plan.js";
import { addressOf } from "../repository.js";

/** What a task's plan says of who is asking, alike for its run and for `mayfly search`. */
export function askerOf(plan: Plan): Pick<RecallOptions, "home" | "repository" | "reach" | "modelHosts"> {
  const reach = reachOf(describePolicy(plan), { services: plan.task.value.services, repositories: plan.readable });
  if (reach === undefined) throw new TypeError("The grant is not as recall reads one");
  const ofPresets = Object.values(plan.roles).flatMap((role) => role?.grant.modelHosts ?? []);
  return {
    home: plan.places.home,
    repository: addressOf(plan.repository.location),
    reach,
    modelHosts: [...ofPresets, ...(plan.config.models?.hosts ?? [])],
  };
}
