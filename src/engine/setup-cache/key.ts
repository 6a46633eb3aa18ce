import { sha256 } from "../../journal/format.js";
import { compileGlob } from "../../policy/globs.js";
import { listChanges } from "../../repo/partial-commit.js";
import { describeGrant } from "../describe-grant.js";
import { environmentOf } from "../environment.js";
import type { Job } from "../job.js";
import type { Launcher } from "../launcher.js";
import { describeUsed, type Uses } from "./uses.js";

/** Changes with the layout of an archive. */
const FORMAT = 3;

type RecipeFacts = Pick<Job, "run" | "plan" | "base"> & { readonly quarantine: Partial<Job["quarantine"]> };

/** Stands for all that a set-up is given, but for the repository's files. */
export function recipeOf(job: RecipeFacts, { image, provisioner }: Launcher): string {
  const { run, plan, base } = job;
  const { setup = [], setupInputs, env } = plan.task.value;
  const { network, files, trace } = describeGrant(plan.grant);
  const access = plan.grant.network.setup;
  const named = ["MAYFLY_BASE", "MAYFLY_START", "MAYFLY_ATTEMPT"].filter((name) =>
    setup.some((command) => command.includes(name)),
  );
  return sha256(
    JSON.stringify({
      format: FORMAT,
      repository: run.facts.repository,
      // A set-up can mislead its tracer, so a stranger's branch must not fill the cache for another.
      branch: run.facts.baseBranch ?? base,
      image: image.digest,
      provisioner: provisioner.name,
      setup,
      env: [env, named.map((name) => environmentOf(job)[name])],
      network: [network.setup.map((rule) => ({ ...rule, origin: undefined })), network.deny, access.env, access.files],
      files,
      extras: job.quarantine.extras && [job.quarantine.extras.submodules, job.quarantine.extras.files.length],
      traced: trace.setup,
      setupInputs,
    }),
  );
}

/** Two commits have one key where a set-up with these uses could not tell them apart. */
export async function keyFor(
  { run, plan, quarantine }: Job,
  recipe: string,
  uses: Uses,
  commit: string,
): Promise<string> {
  if (uses.needsCommit) return sha256(JSON.stringify([recipe, commit]));
  const globs = (plan.task.value.setupInputs ?? []).map(compileGlob);
  const isInput = (path: string) => globs.some((matches) => matches(path.split("/")));
  const changes = await listChanges(quarantine, commit, run.signal);
  const changed = new Set(changes.map(({ path }) => path));
  const files = [...quarantine.baseListing.changes.filter(({ path }) => !changed.has(path)), ...changes];
  return sha256(JSON.stringify([recipe, uses, describeUsed(uses, files, isInput)]));
}
