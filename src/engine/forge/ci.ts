// Whether a push would run the agent's code where CI's secrets are.
import { obeysPermissions } from "../../forges/kinds.js";
import { matchesRepository } from "../../policy/repositories.js";
import { readVersions, type Source } from "../../repo/source.js";
import { isBlob, pathText } from "../../repo/trees.js";
import { splitAddress } from "../../repo/urls.js";
import type { Plan } from "../plan.js";
import { urlOf } from "./destination.js";

const MAX_NAMED = 3;
const WORKFLOW = /^\.(github|gitea|forgejo)\/workflows\/.*\.ya?ml$/;
/** Their secrets are set on a server, and no file says which a branch gets. */
const OTHER_CI =
  /^(\.(circleci|buildkite|woodpecker|semaphore|teamcity|tekton|builds|azure-pipelines)\/|(\.gitlab-ci|\.travis|\.drone|\.woodpecker|\.cirrus|\.?appveyor|azure-pipelines|bitbucket-pipelines|cloudbuild|buildspec|codemagic|bitrise|amplify|\.build)\.ya?ml$|(Jenkinsfile|netlify\.toml|vercel\.json|\.drone\.(star|jsonnet)|\.cirrus\.star)$)/;

export interface CiVerdict {
  readonly verdict: "declared-safe" | "no-ci" | "harmless" | "withheld" | "exposed" | "unknown";
  readonly needsApproval: boolean;
  /** What would start, and what it has. */
  readonly findings: readonly string[];
}

/** A pull request is then made by AGit, with no branch. */
export const goesAsFork = (forge: Plan["forge"]): boolean =>
  forge?.forge.agit === true && forge.needs.includes("pull-request");

const verdictOf = (verdict: CiVerdict["verdict"], findings: readonly string[] = []): CiVerdict => ({
  verdict,
  needsApproval: verdict === "exposed" || verdict === "unknown",
  findings,
});

/** Goes by the base's files, and by those that its branch has gained. There is no `source` where those have yet to be fetched. */
export async function judgeCi(
  plan: Plan,
  source: Source | undefined,
  changed: readonly string[],
  signal: AbortSignal,
): Promise<CiVerdict> {
  const url = urlOf(plan);
  if (plan.config.safeCi.some((pattern) => matchesRepository(pattern, url))) return verdictOf("declared-safe");
  if (source === undefined) return verdictOf("unknown");
  const isDefinition = (path: string) => WORKFLOW.test(path) || OTHER_CI.test(path);
  const listings = await Promise.all([source, ...(source.later ?? [])].map((each) => each.listBase()));
  const definitions = listings.flatMap(({ changes }) => changes.filter(({ path }) => isDefinition(path)));
  const findings = changed
    .filter((path) => isDefinition(path) || /^\.(github|gitea|forgejo)\/actions\//.test(path))
    .map((path) => `the commit changes ${path}`);
  if (definitions.length === 0 && findings.length === 0) return verdictOf("no-ci");

  const { findExposure } = await import("../../forges/workflows.js");
  const proposes = plan.forge?.needs.includes("pull-request") ?? false;
  const push = {
    branch: plan.branch,
    proposes,
    isFork: goesAsFork(plan.forge),
    obeysPermissions: obeysPermissions(plan.forge?.forge, splitAddress(url)?.host),
  };
  const workflows = await readVersions(source, (path) => WORKFLOW.test(path));
  signal.throwIfAborted();
  for (const path of new Set(definitions.flatMap(({ path, after }) => (isBlob(after) ? path : [])))) {
    const found = WORKFLOW.test(path)
      ? workflows.map(([each, text]) => each === path && findExposure(text.toString(), push)).find(Boolean)
      : "is for CI whose secrets cannot be told from here";
    if (found) findings.push(`${pathText(path)} ${found}`);
  }
  return verdictOf(findings.length > 0 ? "exposed" : push.isFork ? "withheld" : "harmless", findings);
}

export function describeCi({ verdict, findings }: CiVerdict, plan: Plan): string {
  const remedy = `If its CI is safe for that, add ${urlOf(plan)} under "safeCi" in ${plan.config.pathOf("safeCi")}.`;
  const named = [
    ...findings.slice(0, MAX_NAMED),
    ...(findings.length > MAX_NAMED ? [`and ${findings.length - MAX_NAMED} more`] : []),
  ];
  return {
    "declared-safe": "The config says that this repository's CI is safe, so the push needs no approval.",
    "no-ci": "The repository has no CI definition, so the push needs no approval.",
    harmless: "The push starts no workflow that has secrets or a writing token, so it needs no approval.",
    withheld: "The pull request goes by AGit, which withholds CI's secrets, so it needs no approval.",
    exposed: `The push waits for approval, as CI would run the agent's code: ${named.join("; ")}. ${remedy}`,
    unknown: `The push will wait for approval if it would start CI that has secrets. That is told once the repository is fetched, before the agent starts. ${remedy}`,
  }[verdict];
}
