// A resource is written as kubectl does, such as `pods`, `pods/log` or `deployments.apps/scale`.
import type { Meaning } from "../meaning.js";
import { coversList, type Limits, matchesName, type RuleKind } from "./kind.js";
import { DISCOVER, readUrl } from "./kubernetes-urls.js";

type Rule = Limits<"verbs" | "resources" | "namespaces">;

const READ_VERBS = ["get", "list", "watch"];
const PAST_TENSES = new Map([
  ["get", "read"],
  ["list", "listed"],
  ["watch", "watched"],
  ["create", "created"],
  ["update", "updated"],
  ["patch", "patched"],
  ["delete", "deleted"],
  ["deletecollection", "deleted a collection of"],
]);
/** Any other may be a way in, as extensions put consoles and tunnels behind a GET. */
const PLAIN_SUBRESOURCES = ["", "log", "status", "scale"];
const HOLDS_CREDENTIALS = /^secrets$|tokens$/;
const OPENS_CONNECTION = /\/(exec|attach|portforward|proxy)$/;

function partsOf(resource: string) {
  const [, plural = "", group = "", subresource = ""] = /^([^./]*)(?:\.([^/]*))?(?:\/(.*))?$/s.exec(resource) ?? [];
  return { plural, group, subresource };
}

/** A name without a group stands for that name in every group. */
function coversResource(limit: string, resource: string): boolean {
  if (limit === resource) return true;
  const [wide, { plural, group, subresource }] = [partsOf(limit), partsOf(resource)];
  if (limit === "*") return !HOLDS_CREDENTIALS.test(plural) && PLAIN_SUBRESOURCES.includes(subresource);
  return wide.plural === plural && wide.subresource === subresource && ["", group].includes(wide.group);
}

/** A WebSocket opens a shell with a GET, so what opens a connection needs `create` whatever its method. */
const verbNeeded = ({ action, resource = "" }: Meaning) => (OPENS_CONNECTION.test(resource) ? "create" : action);

const covers = (outer: Rule, inner: Rule) =>
  coversList(outer.verbs ?? READ_VERBS, inner.verbs ?? READ_VERBS) &&
  coversList(outer.resources ?? ["*"], inner.resources ?? ["*"], coversResource) &&
  coversList(outer.namespaces, inner.namespaces, matchesName);

const exactly = (meaning: Meaning): Rule => ({
  verbs: [verbNeeded(meaning)],
  resources: [meaning.resource ?? ""],
  namespaces: meaning.scope === undefined ? undefined : [meaning.scope],
});

/** What a request for a collection does to each object in it. */
const INCLUDED_VERBS = new Map([
  ["list", READ_VERBS],
  ["watch", READ_VERBS],
  ["deletecollection", ["deletecollection", "delete"]],
]);

/** A collection with no namespace is that of every namespace. */
function mayReach(rule: Rule, meaning: Meaning): boolean {
  const verbs = INCLUDED_VERBS.get(meaning.action);
  if (verbs === undefined) return covers(rule, exactly(meaning));
  const namespaces = meaning.scope === undefined ? rule.namespaces : [meaning.scope];
  return verbs.some((verb) => covers(rule, { ...exactly(meaning), verbs: [verb], namespaces }));
}

export const kubernetes: RuleKind<"verbs" | "resources" | "namespaces"> = {
  keys: {
    verbs: {
      pattern: new RegExp(`^(${[...PAST_TENSES.keys()].join("|")})$`),
      expected: `one of ${[...PAST_TENSES.keys()].join(", ")}`,
      description: "Default: get, list and watch.",
    },
    resources: {
      pattern: /^(\*|[a-z0-9][a-z0-9.-]{0,316}(\/[a-z0-9-]{1,63})?)$/,
      expected: 'a plural name in lower case, such as pods, pods/log or deployments.apps, or "*"',
      description: 'Such as pods/log. The default, "*", leaves out Secrets, exec, attach, port-forward and proxies.',
    },
    namespaces: {
      pattern: /^[a-z0-9*][a-z0-9*-]{0,62}$/,
      expected: 'the name of a namespace, such as shop or "shop-*"',
      description: "Default: all, and what belongs to no namespace.",
    },
  },
  problem({ verbs = READ_VERBS, resources = ["*"] }) {
    // Whoever may write everything can bind a role, add a webhook or mount a Secret.
    const write = verbs.find((verb) => !READ_VERBS.includes(verb));
    if (write && resources.includes("*")) return `has the verb ${write}, so it must name each of its resources`;
    const opening = resources.find((resource) => OPENS_CONNECTION.test(resource));
    return opening && !verbs.includes("create") ? `has ${opening}, which needs verbs: [create]` : undefined;
  },
  allows: (rule, meaning) => meaning.action === DISCOVER || covers(rule, exactly(meaning)),
  mayReach,
  covers,
  limitsFor: (meaning) => (meaning.action === DISCOVER ? undefined : exactly(meaning)),
  describe({ verbs = READ_VERBS, resources = ["*"], namespaces }) {
    const named = resources.map((each) =>
      each === "*" ? "all but Secrets, exec, attach, port-forward and proxies" : each,
    );
    return `${verbs.join(", ")} in ${namespaces?.join(", ") ?? "the whole cluster"}: ${named.join("; ")}`;
  },
  readUrl,
  isPreliminary: ({ action }) => action === DISCOVER,
  summarise({ action, resource = "", scope }, names) {
    if (action === DISCOVER) return "read the API's description";
    const { plural, subresource } = partsOf(resource);
    const which = names.length === 1 ? `${plural}/${names[0]}` : `${names.length || ""} ${plural}`.trim();
    const verb = OPENS_CONNECTION.test(resource)
      ? `opened ${subresource} on`
      : `${PAST_TENSES.get(action) ?? action}${subresource && ` the ${subresource} of`}`;
    return `${verb} ${which}${scope ? ` in ${scope}` : ""}`;
  },
};
