// Whether one run could read nothing that another cannot. Where it cannot tell, it says no.
import * as z from "zod";
import { atAnyDepth, coversGlob } from "../policy/globs.js";
import { coversHost, type HostPattern } from "../policy/hosts.js";
import { reachesModels } from "../policy/model-hosts.js";

const host = z.string().transform((text) => text as HostPattern);
const globs = z.array(z.string());
/** Keys that are not known here still count when two are compared. */
const ruleSchema = z.looseObject({ host }).transform(({ origin: _, ...rule }) => rule);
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

type Rule = z.output<typeof ruleSchema> & { readonly host: HostPattern };

/** All that a run could read, in any phase. */
export interface Reach {
  readonly files: z.output<typeof grantSchema>["files"];
  readonly rules: readonly Rule[];
  readonly deniedHosts: readonly HostPattern[];
  readonly secrets: z.output<typeof secrets>;
  /** Images and the provider's tools, each of which another run has or lacks. */
  readonly others: readonly string[];
}

const distinct = <Item>(items: readonly Item[]) => [
  ...new Map(items.map((item) => [JSON.stringify(item), item])).values(),
];

/** Gives nothing for a grant that cannot be read. `liveRules` were granted while it ran. */
export function reachOf(grant: unknown, liveRules: readonly unknown[] = []): Reach | undefined {
  // By way of JSON, so that a grant in memory and one from a journal compare alike.
  const { data } = grantSchema.safeParse(JSON.parse(JSON.stringify(grant ?? null)));
  const live = rules.safeParse(JSON.parse(JSON.stringify(liveRules))).data;
  if (!data || !live) return undefined;
  const { network, files, sandbox } = data;
  const roles = [data.planner, data.evaluator].filter((role) => role !== undefined);
  const images = [sandbox, ...roles].flatMap(({ image }) => (image === "base" ? [] : [`image ${image}`]));
  return {
    files,
    rules: distinct(
      [network.setup, network.agent, network.gate, live, ...roles.map((role) => role.network)].flat() as Rule[],
    ),
    deniedHosts: network.deny,
    secrets: distinct([data, ...roles].flatMap((role) => role.secrets)),
    others: distinct([...images, ...network.providerTools.map((tool) => `tool ${tool}`)]),
  };
}

const isSame = (one: object, other: object) => {
  const spell = (value: object) => JSON.stringify(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  return spell(one) === spell(other);
};
const overlaps = (one: HostPattern, other: HostPattern) => coversHost(one, other) || coversHost(other, one);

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
  if (isSame(own, earlier)) return true;
  const { protocol, port } = earlier;
  const isWhole = isSame(own, { host: own.host, protocol, port });
  return (protocol === "https" || protocol === "http") && isWhole && coversHost(own.host, earlier.host);
}

/** Calling a model reads nothing of the operator's, so a change of agent does not cut a repository off from its past. */
export function coversReach(asker: Reach, earlier: Reach, modelHosts: readonly HostPattern[]): boolean {
  const reading = earlier.rules.filter(
    ({ host, paths }) => paths === undefined || host.startsWith("*") || !reachesModels(host, modelHosts),
  );
  const isRead = (host: HostPattern) => reading.some((rule) => overlaps(rule.host, host));
  return (
    coversFiles(asker.files, earlier.files) &&
    reading.every((rule) => asker.rules.some((own) => coversRule(own, rule))) &&
    asker.deniedHosts.every((host) => !isRead(host) || earlier.deniedHosts.some((its) => coversHost(its, host))) &&
    earlier.secrets.every((secret) => !secret.hosts.some(isRead) || asker.secrets.some((own) => isSame(own, secret))) &&
    earlier.others.every((other) => asker.others.includes(other))
  );
}
