import { spawn } from "node:child_process";
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../scripts/free-port.js";
import { issueLeaf, issueRoot } from "../../src/exposed/gateway/certificate.js";
import { findTool } from "../support/tools.js";

/** The name in the server's certificate. */
export const K8S = "k8s.example.com";
export const hasKubernetes = findTool("kube-apiserver") !== undefined;
export const SECRET_VALUE = "hunter2-of-the-shop";
const MAX_START_TRIES = 1200;

const container = { name: "web", image: "shop:2", env: [{ name: "DB_PORT", value: "5433" }] };
const FIXTURES: [path: string, name: string, rest?: object][] = [
  ["/api/v1/namespaces", "shop"],
  ["/api/v1/namespaces", "bank"],
  ["/api/v1/namespaces/shop/secrets", "db", { stringData: { password: SECRET_VALUE } }],
  ["/api/v1/namespaces/shop/configmaps", "db", { data: { port: "5432" } }],
  ["/api/v1/namespaces/shop/serviceaccounts", "web"],
  ["/api/v1/namespaces/bank/pods", "vault", { spec: { containers: [container] } }],
  ...["web-1", "web-2", "web-3"].map((name): [string, string, object] => [
    "/api/v1/namespaces/shop/pods",
    name,
    { spec: { containers: [container] } },
  ]),
  [
    "/apis/apps/v1/namespaces/shop/deployments",
    "web",
    {
      spec: {
        selector: { matchLabels: { app: "web" } },
        template: { metadata: { labels: { app: "web" } }, spec: { containers: [container] } },
      },
    },
  ],
  [
    "/api/v1/namespaces/shop/events",
    "web-1.1",
    {
      involvedObject: { kind: "Pod", namespace: "shop", name: "web-1" },
      ...{ type: "Warning", reason: "Unhealthy", message: "Readiness probe failed: connect to db:5433 refused" },
    },
  ],
];

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** A real API server and etcd on loopback, with no node. `token` may do everything, so only the gateway refuses. */
export async function startCluster() {
  const folder = mkdtempSync(join(tmpdir(), "mayfly-k8s-"));
  const write = (name: string, content: string | Buffer) => {
    writeFileSync(join(folder, name), content, { mode: 0o600 });
    return join(folder, name);
  };
  const party = (name: string) => ({ name, ...generateKeyPairSync("ec", { namedCurve: "P-256" }) });
  const [root, leaf] = [party("Test cluster CA"), party(K8S)];
  const ca = issueRoot(root);
  const key = write("key.pem", leaf.privateKey.export({ type: "sec1", format: "pem" }));
  const [token, adminToken] = [randomBytes(16).toString("hex"), randomBytes(16).toString("hex")];
  const [etcd, peer, port] = [
    `http://127.0.0.1:${await freePort()}`,
    `http://127.0.0.1:${await freePort()}`,
    await freePort(),
  ];
  const auditLog = write("audit.log", "");
  const auditPolicy = {
    apiVersion: "audit.k8s.io/v1",
    kind: "Policy",
    rules: [{ level: "Metadata", users: ["agent"] }],
  };

  let output = "";
  const run = (program: string, flags: Record<string, string | number>) => {
    const words = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const child = spawn(findTool(program)!, words, { env: {}, stdio: ["ignore", "ignore", "pipe"] });
    child.stderr.on("data", (chunk) => {
      output = (output + chunk).slice(-4000);
    });
    return { child, closed: once(child, "close") };
  };
  const servers = [
    run("etcd", {
      ...{ "data-dir": join(folder, "etcd"), "unsafe-no-fsync": "true", "log-level": "error" },
      ...{ "listen-client-urls": etcd, "advertise-client-urls": etcd, "listen-peer-urls": peer },
    }),
    run("kube-apiserver", {
      ...{ "etcd-servers": etcd, "bind-address": "127.0.0.1", "advertise-address": "127.0.0.1", "secure-port": port },
      ...{
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.0.0.0/24",
        "authorization-mode": "RBAC",
      },
      ...{ "tls-cert-file": write("cert.pem", issueLeaf(root, leaf, K8S)), "tls-private-key-file": key },
      ...{
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": `https://${K8S}`,
      },
      "token-auth-file": write("tokens.csv", `${token},agent,1,system:masters\n${adminToken},admin,2,system:masters\n`),
      "disable-admission-plugins": "ServiceAccount",
      ...{ "audit-policy-file": write("audit.json", JSON.stringify(auditPolicy)), "audit-log-path": auditLog },
    }),
  ];
  const agent = new Agent({ keepAlive: true, ca, servername: K8S });
  const stop = async () => {
    agent.destroy();
    for (const { child } of servers) child.kill("SIGKILL");
    await Promise.all(servers.map(({ closed }) => closed));
    rmSync(folder, { recursive: true, force: true });
  };

  /** Straight to the server, as its administrator. A watch's body is not awaited. */
  const call = async (method: string, path: string, body?: object, more: Record<string, string> = {}) => {
    const headers = { authorization: `Bearer ${adminToken}`, "content-type": "application/json", ...more };
    const sent = request({ host: "127.0.0.1", port, agent, method, path, headers }).end(body && JSON.stringify(body));
    const [response] = await once(sent, "response");
    if (/watch/i.test(path)) return { status: response.destroy().statusCode as number, body: "" };
    return { status: response.statusCode as number, body: await text(response) };
  };
  try {
    for (let tries = 0; (await call("GET", "/readyz").catch(() => undefined))?.status !== 200; tries++) {
      const hasEnded = servers.some(({ child }) => child.exitCode !== null);
      if (hasEnded || tries > MAX_START_TRIES) throw new Error(`The cluster did not start:\n${output}`);
      await sleep(100);
    }
    for (const [path, name, rest] of FIXTURES) {
      const { status, body } = await call("POST", path, { metadata: { name }, ...rest });
      if (status !== 201) throw new Error(body);
    }
  } catch (error) {
    await stop();
    throw error;
  }

  /** How the server read each request that came with `token`, before it looked at any body. */
  const audited = (): any[] =>
    readFileSync(auditLog, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter(({ stage }) => stage === "RequestReceived");
  const server = {
    server: `https://127.0.0.1:${port}`,
    "tls-server-name": K8S,
    "certificate-authority": write("ca.pem", ca),
  };
  const adminConfig = write(
    "kubeconfig",
    JSON.stringify({
      clusters: [{ name: "test", cluster: server }],
      users: [{ name: "test", user: { token: adminToken } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
      "current-context": "test",
    }),
  );
  return { ca, port, token, adminConfig, call, audited, [Symbol.asyncDispose]: stop };
}
