import type { FileRule } from "../policy/files.js";
import type { Grant } from "../task/grant/index.js";
import type { PhaseAccess } from "../task/grant/network.js";

const globs = (rules: readonly FileRule[]) => rules.map(({ glob }) => glob);

export const describeAccess = ({ policy }: PhaseAccess) =>
  policy.allow.map(({ host, protocol, port, methods, paths, database, preset, origin }) => ({
    host,
    protocol,
    port,
    methods,
    paths,
    database,
    preset,
    origin,
  }));

/** The effective policy as plain data, without where secrets are kept or how mirrors are reached. */
export const describeGrant = ({
  name,
  policies,
  network,
  providerTools,
  files,
  secrets,
  trace,
  budget,
  sandbox,
  publish,
}: Grant) => ({
  name,
  policies,
  network: {
    setup: describeAccess(network.setup),
    agent: describeAccess(network.agent),
    gate: describeAccess(network.gate),
    providerTools,
    deny: network.agent.policy.deny.map(({ host }) => host),
  },
  files: {
    read: files.read.map(globs),
    write: files.write.map(globs),
    hide: globs(files.hide),
    protect: globs(files.protect),
    protectedByDefault: globs(files.defaultProtect),
    unprotect: globs(files.unprotect),
  },
  secrets: secrets.map(({ name, hosts, header }) => ({ name, hosts, header })),
  trace,
  budget,
  sandbox: { image: sandbox.image, layer: sandbox.layer, ...sandbox.limits },
  publish,
});

export type GrantDescription = ReturnType<typeof describeGrant>;
