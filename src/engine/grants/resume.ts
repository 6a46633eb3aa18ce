// The rules that a resumed run has beyond its recorded task: earlier grants, new ones, and lines added to the task's file.
import { existsSync, readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { parse, stringify } from "yaml";
import { type ErrorReport, toMayflyError } from "../../base/errors.js";
import { NETWORK_LISTS, type NetworkList } from "../../journal/events/grants.js";
import type { EventBody } from "../../journal/format.js";
import type { RunResult } from "../../journal/result.js";
import { reachesModels } from "../../policy/model-hosts.js";
import { formatRule } from "../../policy/network.js";
import { networkEntry } from "../../spec/network-entry.js";
import { parseTask, type TaskFile } from "../../spec/task/file.js";
import type { TrustOptions } from "../options.js";
import type { Plan } from "../plan.js";
import type { RunRecord } from "../record.js";
import type { History } from "../resume/history.js";
import { checkTaskUnchanged } from "../resume/world.js";
import { DEFAULT_USD } from "../spend-plan.js";
import { requireTrust } from "../trust/index.js";
import { checkBounds, describeGrantBy, isNew, originOfGrant, ruleOf, rulesOf } from "./check.js";
import { personOf, readOrders, removeOrder, type Who } from "./orders.js";
import { readGrantEvents } from "./questions.js";

type Granted = Extract<EventBody, { type: "net.granted" }> & { readonly origin?: string };
type PlanWith = (widen: (task: TaskFile) => TaskFile) => Promise<Plan>;

const isSame = (one: Granted, other: Granted) => one.list === other.list && isDeepStrictEqual(one.entry, other.entry);

const withEntries =
  (grants: readonly Granted[]) =>
  (task: TaskFile): TaskFile => {
    if (grants.length === 0) return task;
    const added = (list: unknown) => grants.filter((grant) => grant.list === list);
    const own = (list: NetworkList) => task.value.network?.[list] ?? [];
    const lists = NETWORK_LISTS.map((list) => [
      list,
      [...own(list), ...added(list).map(({ entry }) => networkEntry.parse(entry))],
    ]);
    return {
      ...task,
      value: { ...task.value, network: { ...task.value.network, ...Object.fromEntries(lists) } },
      originOf(...path) {
        const [key, list, index] = path;
        const grant = key === "network" ? added(list)[Number(index) - own(list as NetworkList).length] : undefined;
        return grant ? (grant.origin ?? originOfGrant(grant.by)) : task.originOf(...path);
      },
    };
  };

/** Gives nothing where there is no file to compare. Throws if the file differs in anything but added rules. */
async function addedToTask(last: RunResult, history: History, who: Who): Promise<Granted[] | undefined> {
  const { task: path, pinned } = history.invocation;
  if (pinned || !existsSync(path)) return undefined;
  const bytes = readFileSync(path);
  if (bytes.equals(history.taskBytes)) return [];
  const edited = await parseTask(path, bytes);
  const [before, after] = [history.taskBytes, bytes].map((each) => parse(each.toString()));
  const entriesOf = (task: typeof before, list: NetworkList): unknown[] => task.network?.[list] ?? [];
  const has = (task: typeof before, list: NetworkList, entry: unknown) =>
    entriesOf(task, list).some((each) => isDeepStrictEqual(each, entry));
  const rest = (task: typeof before) => ({ ...task, network: { ...task.network, allow: 0, setup: 0, gate: 0 } });
  const keepsAll = NETWORK_LISTS.every((list) => entriesOf(before, list).every((entry) => has(after, list, entry)));
  if (!keepsAll || !isDeepStrictEqual(rest(before), rest(after))) checkTaskUnchanged(last, history);
  return NETWORK_LISTS.flatMap((list) =>
    entriesOf(after, list).flatMap((entry, index): Granted[] => {
      if (has(before, list, entry)) return [];
      const rule = stringify(entry, { collectionStyle: "flow", lineWidth: 0 }).trim();
      const parsed = networkEntry.parse(entry);
      const host = parsed.preset === undefined ? parsed.host : undefined;
      const origin = edited.originOf("network", list, index);
      return [{ type: "net.granted", list, rule, entry, host, isFromTask: true, origin, ...personOf(who) }];
    }),
  );
}

/** A run that began with no model has no default cap, so one that is given a model's host gets it now. */
function withSpendCap(plan: Plan, grants: readonly Granted[]): Plan {
  const { grant, config, task } = plan;
  const hosts = grants
    .flatMap(({ entry }) => networkEntry.parse(entry))
    .flatMap((each) => ("host" in each ? [each.host] : []));
  const addsModel = hosts.some((host) => host && reachesModels(host, config.models?.hosts ?? []));
  if (!addsModel || task.value.budget?.usd !== undefined || grant.budget.usd !== undefined) return plan;
  return { ...plan, grant: { ...grant, defaultUsd: DEFAULT_USD } };
}

/** Plans the run again with its grants, each under the ceiling as it is now. Call `record` once its record is open. */
export async function planWithGrants(
  planWith: PlanWith,
  { last, history, isResume }: { last: RunResult; history: History; isResume: boolean },
  options: Omit<Who, "reason"> & Pick<TrustOptions, "confirmTrust">,
) {
  const fromTask = isResume
    ? await addedToTask(last, history, { by: options.by, identity: options.identity })
    : undefined;
  const earlier: Granted[] = [];
  if (history.state.seen.has("net.granted"))
    for await (const event of readGrantEvents(last.dir)) if (event.type === "net.granted") earlier.push(event);
  const grants = [...(fromTask ?? [])];
  let plan = await planWith(withEntries(grants));
  // The file may have changed with a pull or a checkout, and not by this person's hand.
  if (grants.length > 0) await requireTrust(plan, options);

  const fresh = grants.filter((grant) => !earlier.some((each) => isSame(each, grant)));
  const warnings: string[] = [];
  const refusals: EventBody[] = [];
  const whyNot = (check: Promise<unknown>): Promise<ErrorReport | undefined> =>
    check.then(() => undefined, toMayflyError);
  // A line that has been taken out of the task's file again no longer counts.
  for (const grant of earlier.filter(({ isFromTask }) => !(isFromTask && fromTask))) {
    const refusal = await whyNot(checkBounds(grant, plan));
    if (refusal) warnings.push(`${grant.rule} is no longer granted. ${refusal.message}`);
    else if (!grants.some((each) => isSame(each, grant))) grants.push(grant);
  }
  const orders = isResume ? readOrders(last.dir) : [];
  for (const order of orders.filter((each) => each.action === "allow")) {
    const { id, list, entry, by, identity, why } = order;
    const person = { order: id, by, identity, why };
    const admit = async () => {
      const rule = ruleOf(order);
      const grant = { type: "net.granted", list, entry, rule: formatRule(rule), host: rule.host, ...person } as const;
      await checkBounds(order, plan);
      if (!isNew(rule, rulesOf(plan, list)) || grants.some((each) => isSame(each, grant))) return;
      grants.push(grant);
      fresh.push(grant);
    };
    const refusal = await whyNot(admit());
    if (!refusal) continue;
    const { code, message, remedy } = refusal;
    refusals.push({ type: "order.refused", code, message, remedy, ...person });
    warnings.push(`What ${by} allowed was not granted. ${message}`);
  }
  if (grants.length > (fromTask?.length ?? 0)) plan = await planWith(withEntries(grants));
  return {
    plan: withSpendCap(plan, grants),
    record(run: RunRecord): void {
      for (const { origin: _, ...grant } of fresh) run.record(grant);
      for (const refusal of refusals) run.record(refusal);
      const told = fresh
        .filter(({ isFromTask }) => !isFromTask)
        .map(({ by, rule, list }) => describeGrantBy(by, rule, list));
      for (const sentence of [...told, ...warnings]) run.progress(sentence);
      run.warn(...told, ...warnings);
      for (const { id } of orders) removeOrder(last.dir, id);
    },
  };
}
