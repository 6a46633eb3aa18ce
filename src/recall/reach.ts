// Whether one run could read nothing that another cannot. Where it cannot tell, it says no.
import * as z from "zod";
import { atAnyDepth, coversGlob } from "../policy/globs.js";
import { coversHost, type HostPattern } from "../policy/hosts.js";
import { reachesModels } from "../policy/model-hosts.js";
import { coversRepository } from "../policy/repositories.js";

const host = z.string().transform((text) => text as HostPattern);
const globs = z.array(z.string());
/** Keys that are not known here still count when two are compared. */
const ruleSchema = z
  .looseObject({ host })
  .transform(({ origin: _, ask, ...rule }) => ({ ...rule, ...(Boolean(ask) && { ask: true }) }));
const rules = z.array(ruleSchema);
const secrets = z.array(z.looseObject({ name: z.string(), hosts: z.array(host) }));
const roleSchema = z.object({ network: rules, secrets, image: z.string() });

/** The part of a `run.granted` event's grant that lets anything be read. */
const grantSchema = z.object({
  network: z.object({
    setup: rules,
    agent: rules,
    gate: rules,
    providerTools: z.array(z.string()).default([]),
    deny: z.array(host),
  }),
  files: z.object({ read: z.array(globs), hide: globs, unhide: globs.default([]) }),
  secrets,
  sandbox: z.object({ image: z.string() }),
  planner: roleSchema.optional(),
  evaluator: roleSchema.optional(),
});

type Rule = { readonly host: HostPattern; readonly [key: string]: unknown };

/** All that a run could read, in any phase. */
export interface Reach {
  readonly files: z.output<typeof grantSchema>["files"];
  readonly rules: readonly Rule[];
  readonly deniedHosts: readonly HostPattern[];
  readonly secrets: z.output<typeof secrets>;
  /** Images and the provider's tools, each of which another run has or lacks. */
  readonly others: readonly string[];
  /** Those from which a team's member may have submodules fetched. Absent: any. */
  readonly repositories?: readonly string[] | undefined;
}

/** What a run could read that its grant does not show. */
export interface BesideGrant {
  /** Granted while it ran. */
  readonly liveRules?: readonly unknown[];
  /** A person let a request to each of these through. */
  readonly approvedHosts?: readonly string[];
  readonly services?: Readonly<Record<string, { readonly image?: string | undefined }>> | null | undefined;
  readonly repositories?: readonly string[] | undefined;
}

const overlaps = (one: HostPattern, other: HostPattern) => coversHost(one, other) || coversHost(other, one);
const withoutAsk = ({ ask: _, ...rule }: Rule) => rule as Rule;

const distinct = <Item>(items: readonly Item[]) => [
  ...new Map(items.map((item) => [JSON.stringify(item), item])).values(),
];

/** Gives nothing for a grant that cannot be read. */
export function reachOf(grant: unknown, beside: BesideGrant = {}): Reach | undefined {
  const { liveRules = [], approvedHosts = [], services, repositories } = beside;
  // By way of JSON, so that a grant in memory and one from a journal compare alike.
  const { data } = grantSchema.safeParse(JSON.parse(JSON.stringify(grant ?? null)));
  const live = rules.safeParse(JSON.parse(JSON.stringify(liveRules))).data;
  if (!data || !live) return undefined;
  const { network, files, sandbox } = data;
  const roles = [data.planner, data.evaluator].filter((role) => role !== undefined);
  const sandboxes = [sandbox, ...roles, ...Object.values(services ?? {})];
  const images = sandboxes.flatMap(({ image = "base" }) => (image === "base" ? [] : [`image ${image}`]));
  const all = [network.setup, network.agent, network.gate, live, ...roles.map((role) => role.network)].flat() as Rule[];
  const wasApproved = (rule: Rule) => approvedHosts.some((each) => overlaps(rule.host, each as HostPattern));
  return {
    files,
    rules: distinct(all.map((rule) => (wasApproved(rule) ? withoutAsk(rule) : rule))),
    deniedHosts: network.deny,
    secrets: distinct([data, ...roles].flatMap((role) => role.secrets)),
    others: distinct([...images, ...network.providerTools.map((tool) => `tool ${tool}`)]),
    repositories,
  };
}

const isSame = (one: object, other: object) => {
  const spell = (value: object) => JSON.stringify(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  return spell(one) === spell(other);
};

function coversFiles(asker: Reach["files"], earlier: Reach["files"]): boolean {
  const isWithin = (list: readonly string[], glob: string) => list.some((outer) => coversGlob(outer, glob));
  // A hidden name also matches at any depth, so it is covered only by the same name.
  const wasHidden = (glob: string) =>
    earlier.hide.includes(glob) || (atAnyDepth(glob) === glob && isWithin(earlier.hide, glob));
  return (
    asker.hide.every(wasHidden) &&
    earlier.unhide.every((glob) => isWithin(asker.unhide, glob)) &&
    asker.read.every(
      (list) => list.includes("**") || earlier.read.some((its) => its.every((glob) => isWithin(list, glob))),
    )
  );
}

/** The same rule, or one for the whole of the same web host. */
function coversRule(own: Rule, earlier: Rule): boolean {
  if (isSame(own, earlier) || isSame(own, withoutAsk(earlier))) return true;
  const { protocol, port } = earlier;
  const isWhole = isSame(own, { host: own.host, protocol, port });
  return (protocol === "https" || protocol === "http") && isWhole && coversHost(own.host, earlier.host);
}

const matching = (pattern: RegExp) => z.array(z.string().regex(pattern));
/** What the shipped presets ask for. Any other path of a model's host may hold files, batches or a knowledge base. */
const modelCallSchema = z.union([
  z.object({
    methods: z.tuple([z.literal("POST")]),
    paths: matching(
      /\/(messages(\/count_tokens)?|responses|completions)$|:(countTokens|(generate|streamGenerate)Content|(raw|streamRaw)Predict)$/,
    ),
  }),
  z.object({ paths: matching(/\/api\/claude_code\/(settings|policy_limits)$/) }),
  z.object({ actions: matching(/^bedrock:(InvokeModel(WithResponseStream)?|CountTokens)$/) }),
]);

/** Whether the asker may have each repository as a submodule that the earlier run might. */
export const coversSubmodules = ({ repositories: own }: Reach, { repositories: its = ["**"] }: Reach): boolean =>
  own === undefined || its.every((inner) => own.some((outer) => coversRepository(outer, inner)));

/** Calling a model reads nothing of the operator's, so a change of agent does not cut a repository off from its past. */
export function coversReach(asker: Reach, earlier: Reach, modelHosts: readonly HostPattern[]): boolean {
  const reading = earlier.rules.filter(
    (rule) =>
      rule.host.startsWith("*") || !reachesModels(rule.host, modelHosts) || !modelCallSchema.safeParse(rule).success,
  );
  const isRead = (host: HostPattern) => reading.some((rule) => overlaps(rule.host, host));
  return (
    coversFiles(asker.files, earlier.files) &&
    reading.every((rule) => asker.rules.some((own) => coversRule(own, rule))) &&
    // Such a rule holds a request even where another allows it.
    asker.rules.every((own) => !own.ask || !isRead(own.host) || earlier.rules.some((its) => isSame(own, its))) &&
    asker.deniedHosts.every((host) => !isRead(host) || earlier.deniedHosts.some((its) => coversHost(its, host))) &&
    earlier.secrets.every((secret) => !secret.hosts.some(isRead) || asker.secrets.some((own) => isSame(own, secret))) &&
    earlier.others.every((other) => asker.others.includes(other))
  );
}
