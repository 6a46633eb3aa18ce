import type { Restrictions } from "../config/restrictions.js";
import { type CapCeilings, capCeilings } from "../config/trigger-ceiling.js";
import type { Located } from "../document.js";
import type { Task } from "../task/schema.js";
import { aboveCeiling } from "./bounds.js";

const CAPS = capCeilings.keyof().options;

/** Every turn is planned anew, so this also stops a loop that was added before the ceiling was lowered. */
export function checkTrigger(task: Located<Task>, ceilings: readonly Located<Restrictions>[]): void {
  const { schedule, event, ...caps } = task.value.trigger ?? {};
  for (const ceiling of ceilings) {
    const limits = ceiling.value.trigger ?? {};
    const refuse = (path: readonly string[], asked: string, key: string) =>
      aboveCeiling(
        `${task.originOf("trigger", ...path)}: trigger.${path.join(".")} asks for ${asked}`,
        ceiling.originOf("trigger", key),
      );
    if (schedule && limits.schedule === false) throw refuse(["schedule"], "a schedule", "schedule");
    const kind = limits.events && event?.on.find((each) => !limits.events?.includes(each));
    if (kind) throw refuse(["event"], kind, "events");
    const allowed = limits.actors?.map((name) => name.toLowerCase());
    const { actors = [] } = event ?? {};
    const actor = actors === "anyone" ? actors : actors.find((name) => !allowed?.includes(name.toLowerCase()));
    if (allowed && actor !== undefined) throw refuse(["event", "actors"], actor, "actors");
    for (const key of CAPS) {
      const [asked = 0, limit = Number.POSITIVE_INFINITY] = [caps[key], limits[key]];
      if ((asked === false ? Number.POSITIVE_INFINITY : asked) > limit)
        throw refuse([key], `${asked || "no cap"}`, key);
    }
  }
}

/** The least of each cap. Nothing, if no ceiling has any. */
export function lowestCaps(ceilings: readonly Located<Restrictions>[]): CapCeilings | undefined {
  const lowest = CAPS.map((key) => [key, Math.min(...ceilings.flatMap(({ value }) => value.trigger?.[key] ?? []))]);
  const given = lowest.filter(([, limit]) => Number.isFinite(limit));
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}
