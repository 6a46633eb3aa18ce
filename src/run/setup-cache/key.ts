import { sha256 } from "../../evidence/journal-format.js";
import { compileGlob } from "../../policy/globs.js";
import { listChangedPaths } from "../../repo/partial-commit.js";
import { pathText } from "../../repo/trees.js";
import { describeGrant } from "../describe-grant.js";
import type { Job } from "../job.js";
import type { Launcher } from "../launcher.js";
import type { Plan } from "../plan.js";

/** Changes with the layout of an archive. */
const FORMAT = 2;

export function matchInputs({ task }: Plan): (path: string) => boolean {
  const globs = (task.value.setupInputs ?? ["**"]).map(compileGlob);
  return (path) => globs.some((matches) => matches(path.split("/")));
}

/** The key of the base's set-up; or nothing, when this commit changes what set-up reads. */
export async function keyFor(job: Job, { image, provisioner }: Launcher, commit: string): Promise<string | undefined> {
  const { run, plan, quarantine, base } = job;
  const { setup, setupInputs, env } = plan.task.value;
  const isInput = matchInputs(plan);
  if (commit !== base && (await listChangedPaths(quarantine, commit, run.signal)).some(isInput)) return undefined;

  const inputs = quarantine.baseListing.changes
    .filter(({ path, after }) => after && isInput(pathText(path)))
    .map(({ path, after }) => [path, after?.mode, after?.id]);
  if (inputs.length === 0 && setupInputs?.length) {
    run.warn("setupInputs matches no file, so no change to the repository renews the set-up cache.");
  }
  const { network, files, trace } = describeGrant(plan.grant);
  const access = plan.grant.network.setup;
  return sha256(
    JSON.stringify({
      format: FORMAT,
      repository: run.facts.repository,
      // Set-up may run code that setupInputs leaves out, so a stranger's branch must not fill the cache for another.
      branch: run.facts.baseBranch ?? base,
      image: image.digest,
      provisioner: provisioner.name,
      setup,
      env,
      network: [network.setup.map((rule) => ({ ...rule, origin: undefined })), network.deny, access.env, access.files],
      files,
      traced: trace.setup,
      setupInputs,
      inputs,
    }),
  );
}
