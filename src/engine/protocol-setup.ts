// What a phase needs for its Kubernetes and MCP rules, and that is known only once it starts.
import { readJournal } from "../journal/reader.js";
import { coversHost } from "../policy/hosts.js";
import type { KnownTool, NetworkRule } from "../policy/network.js";
import { GUEST_CA_FILE } from "../sandbox/layout.js";
import type { Broker } from "../secrets/broker.js";
import type { PhaseAccess } from "../spec/grant/network.js";
import { GUEST_KUBECONFIG } from "../spec/grant/network-rules.js";

/** More than an honest relay writes. */
const MAX_TOOL_EVENTS = 5000;

/** A context for each cluster, of which the first is current. Its token is a placeholder. JSON is YAML. */
export function kubeconfigFor(
  rules: readonly NetworkRule[],
  secrets: Broker["issued"],
  caFile = GUEST_CA_FILE,
): string {
  const named = rules.filter(({ host }) => !host.startsWith("*"));
  const nameOf = ({ host, port }: NetworkRule) => (port === 443 ? host : `${host}:${port}`);
  const clusters = [...new Set(named.map(nameOf))].map((name) => {
    const own = named.filter((rule) => nameOf(rule) === name);
    const secret = secrets.find(
      ({ header, hosts, isAws }) =>
        header === "authorization" && !isAws && hosts.some((bound) => own.some(({ host }) => coversHost(bound, host))),
    );
    const namespace = own.flatMap(({ namespaces = [] }) => namespaces).find((each) => !each.includes("*"));
    // With no token at all, kubectl would prompt for a user name.
    return { name, namespace, token: secret?.placeholder ?? "none" };
  });
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: clusters.map(({ name }) => ({
      name,
      cluster: { server: `https://${name}`, "certificate-authority": caFile },
    })),
    users: clusters.map(({ name, token }) => ({ name, user: { token } })),
    contexts: clusters.map(({ name, namespace }) => ({ name, context: { cluster: name, user: name, namespace } })),
    "current-context": clusters[0]?.name,
  });
}

/** From the journal, so that a tool is held to its first definition across attempts, roles and resumes. */
async function readKnownTools(dir: string): Promise<KnownTool[]> {
  const known: KnownTool[] = [];
  // A line that a crash tore is the only one that cannot be read.
  for await (const { type, server, tool, sha256 } of readJournal(dir, () => {})) {
    if (type !== "mcp.tool" || known.length >= MAX_TOOL_EVENTS) continue;
    known.push({ server: String(server), tool: String(tool), sha256: String(sha256) });
  }
  return known;
}

export async function setUpProtocols(
  access: PhaseAccess,
  dir: string,
  broker: Broker | undefined,
): Promise<PhaseAccess> {
  const { policy, files } = access;
  const clusters = policy.allow.filter(({ protocol }) => protocol === "kubernetes");
  const kubeconfig = clusters.length > 0 && {
    path: GUEST_KUBECONFIG,
    content: kubeconfigFor(clusters, broker?.issued ?? []),
  };
  const hasTools = policy.allow.some(({ tools }) => tools);
  return {
    ...access,
    policy: hasTools ? { ...policy, knownTools: await readKnownTools(dir) } : policy,
    files: kubeconfig ? [...files, kubeconfig] : files,
  };
}
