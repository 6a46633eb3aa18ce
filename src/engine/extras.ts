// Lets the base's submodules and LFS files be read: from the run's own repository, and those that the config lists.
import { findTarget } from "../forges/target.js";
import { matchesRepository, sameRepository } from "../policy/repositories.js";
import type { Access } from "../repo/extras/access.js";
import { gatherExtras } from "../repo/extras/index.js";
import type { Quarantine } from "../repo/quarantine.js";
import type { Source } from "../repo/source.js";
import { splitAddress } from "../repo/urls.js";
import { ForgeSession } from "./forge/session.js";
import type { Plan } from "./plan.js";
import type { RunRecord } from "./record.js";
import { isInTrustedFolder, isListed } from "./trust/by-config.js";

function accessFor(run: RunRecord, plan: Plan, forge: ForgeSession | undefined): Access {
  const { config, repository } = plan;
  const ownAt = (url: string) =>
    repository.location.kind === "remote" && sameRepository(repository.location.url, url)
      ? repository.location
      : undefined;
  // Otherwise a stranger's repository could have one of the operator's read into its sandbox.
  const isTrusted =
    repository.addresses.some((address) => isListed(address, config)) ||
    (repository.location.kind === "local" && isInTrustedFolder(plan.task, config));
  const isReadable = (url: string) => plan.readable?.some((pattern) => matchesRepository(pattern, url)) ?? true;
  let last = forge;
  return {
    upstream: config.upstream,
    allows: (url) => ownAt(url) !== undefined || (isTrusted && isListed(url, config) && isReadable(url)),
    async withRemote(url, work) {
      const own = ownAt(url);
      const address = splitAddress(url);
      const target = address && findTarget(config.forges, address);
      if (own?.credential || !target) return work(own ?? { kind: "remote", url });
      last = await ForgeSession.open(run, plan, { ...target, url, needs: ["fetch"] }, undefined, last);
      return last.withRemote("fetch", run.signal, work);
    },
  };
}

export async function withExtras(
  { run, plan, forge }: { readonly run: RunRecord; readonly plan: Plan; readonly forge: ForgeSession | undefined },
  {
    quarantine,
    source,
    scratch,
  }: { readonly quarantine: Quarantine; readonly source: Source; readonly scratch: string },
): Promise<Quarantine> {
  const { location, origin } = plan.repository;
  const [ofBranch] = source.later ?? [];
  const base = {
    source: { ...source, ...ofBranch },
    url: location.kind === "remote" ? location.url : origin,
    rules: plan.grant.files,
  };
  const warn = (...sentences: string[]) => run.warn(...sentences);
  const gathering = { access: accessFor(run, plan, forge), scratch, signal: run.signal, warn };
  return { ...quarantine, extras: await gatherExtras(quarantine, base, gathering) };
}
