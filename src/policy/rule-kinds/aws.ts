// A meaning's action is such as `s3:GetObject`, its scope a region, its resource a bucket, and its name a key or a model.
import { effectOf, iamNameOf } from "../aws-actions.js";
import { coversList, type Limits, matchesName, type RuleKind } from "./kind.js";

type Key = "services" | "regions" | "actions" | "buckets";
type Rule = Limits<Key>;

const serviceOf = (action: string) => action.split(":", 1)[0] ?? "";
const isExact = (pattern: string) => !pattern.includes("*");
/** As in IAM, case does not matter. */
const matchesAction = (pattern: string, action: string) => matchesName(pattern.toLowerCase(), action.toLowerCase());

const servicesOf = ({ services, buckets }: Rule) => services ?? (buckets ? ["s3"] : ["*"]);
const patternsOf = (rule: Rule) => rule.actions ?? servicesOf(rule).map((service) => `${service}:*`);
const reachesS3 = (rule: Rule) => patternsOf(rule).some((pattern) => ["s3", "*"].includes(serviceOf(pattern)));

/** An action that a rule names in full is granted whatever it does. A wildcard never reaches a stored secret. */
function allowsAction(rule: Rule, action: string): boolean {
  const effect = effectOf(action);
  if (effect === "credentials") return false;
  const fitsWildcard = effect === "read" || (effect === "write" && rule.access === "write");
  const names = [action, iamNameOf(action)];
  return patternsOf(rule).some(
    (pattern) => (fitsWildcard || isExact(pattern)) && names.some((name) => matchesAction(pattern, name)),
  );
}

const coversPattern = (outer: Rule, inner: Rule, pattern: string) =>
  isExact(pattern)
    ? allowsAction(outer, pattern)
    : (inner.access !== "write" || outer.access === "write") &&
      patternsOf(outer).some((limit) => matchesAction(limit, pattern));

const MODEL_CALLS = ["InvokeModel", "InvokeModelWithResponseStream", "Converse", "ConverseStream", "StartAsyncInvoke"];

/** Such a rule needs the default spend cap, though its host may be a wildcard that names no provider. */
export const invokesBedrock = (rule: Rule & { readonly protocol: string }): boolean =>
  rule.protocol === "aws" && MODEL_CALLS.some((action) => allowsAction(rule, `bedrock:${action}`));

const OBJECT_VERBS = new Map([
  ["s3:GetObject", "read"],
  ["s3:PutObject", "wrote"],
  ["s3:DeleteObject", "deleted"],
]);

export const aws: RuleKind<Key> = {
  keys: {
    services: {
      pattern: /^[a-z][a-z0-9-]{0,63}$/,
      expected: "the name of a service, such as s3 or logs",
      description: "Default: all, or only s3 if the rule has buckets.",
    },
    regions: {
      pattern: /^[a-z0-9*][a-z0-9*-]{0,31}$/,
      expected: 'a region, such as eu-west-1 or "eu-*"',
      description: "Default: all. The first is the sandbox's AWS_REGION.",
    },
    actions: {
      pattern: /^[a-z][a-z0-9-]{0,63}:[A-Za-z*][\w*]{0,127}$/,
      expected: 'a service and an action, such as s3:GetObject or "logs:Describe*"',
      description: "One that is named in full is granted even if it writes. Default: those that read.",
    },
    buckets: {
      pattern: /^[A-Za-z0-9*][\w.*-]{0,254}$/,
      expected: "the name of a bucket, such as shop-logs",
      description: "Default: all, whoever owns them.",
    },
  },
  hasAccess: true,
  problem(rule) {
    const { services, actions, buckets, access } = rule;
    const refused = actions?.find((action) => isExact(action) && effectOf(action) === "credentials");
    if (refused) return `has ${refused}, which returns credentials and is never allowed`;
    // Whoever may write everything can change IAM.
    if (access === "write" && !services && !actions && !buckets)
      return "has access: write, so it must name its services, actions or buckets";
    const stray = services && actions?.find((action) => !services.includes(serviceOf(action)));
    if (stray) return `has ${stray}, but not ${serviceOf(stray)} among its services`;
    const idle = actions && services?.find((service) => !actions.some((action) => serviceOf(action) === service));
    if (idle) return `has the service ${idle}, but none of its actions; add "${idle}:*" for those that read`;
    return buckets && !reachesS3(rule) ? "has buckets, but nothing of s3" : undefined;
  },
  allows: (rule, { action, scope, resource }) =>
    allowsAction(rule, action) &&
    coversList(rule.regions, scope === undefined ? undefined : [scope]) &&
    (serviceOf(action) !== "s3" || coversList(rule.buckets, resource === undefined ? undefined : [resource])),
  covers: (outer, inner) =>
    patternsOf(inner).every((pattern) => coversPattern(outer, inner, pattern)) &&
    coversList(outer.regions, inner.regions) &&
    (!reachesS3(inner) || coversList(outer.buckets, inner.buckets)),
  limitsFor: ({ action, scope, resource }) =>
    effectOf(action) === "credentials"
      ? undefined
      : {
          regions: scope === undefined ? undefined : [scope],
          // A download or an upload is several calls, which IAM's name covers together.
          actions: [iamNameOf(action)],
          buckets: resource === undefined ? undefined : [resource],
        },
  describe(rule) {
    const kind = rule.access === "write" ? "reads and writes" : "reads";
    const what = patternsOf(rule).map((pattern) =>
      isExact(pattern) ? pattern : `${kind} of ${pattern === "*:*" ? "every service" : pattern.replace(/:\*$/, "")}`,
    );
    const buckets = reachesS3(rule)
      ? `, on ${rule.buckets ? `the buckets ${rule.buckets.join(", ")}` : "any bucket, whoever owns it"}`
      : "";
    return `${what.join(", ")}, in ${rule.regions?.join(", ") ?? "every region"}${buckets}`;
  },
  summarise({ action, resource, scope }, names) {
    const verb = OBJECT_VERBS.get(action);
    const objects = names.length === 1 ? names[0] : `${names.length} objects`;
    if (verb && names.length > 0) return `${verb} ${objects} in the bucket ${resource}`;
    if (iamNameOf(action) === "s3:ListBucket" && action !== "s3:HeadBucket") return `listed the bucket ${resource}`;
    if (resource) return `called ${action} on ${names.length > 0 ? `${objects} in ` : ""}the bucket ${resource}`;
    return `called ${action}${names.length > 0 ? ` on ${names.join(", ")}` : ""} in ${scope}`;
  },
};
