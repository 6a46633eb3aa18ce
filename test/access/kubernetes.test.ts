// The real kubectl, through the gateway, to a real API server whose token may do everything.
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { kubeconfigFor } from "../../src/engine/protocol-setup.js";
import { formatMeaning } from "../../src/policy/meaning.js";
import { readUrl } from "../../src/policy/rule-kinds/kubernetes-urls.js";
import { runs } from "../fuzz/fuzzing.js";
import { listen, rule, startGateway, temporaryFolder } from "../gateway/harness.js";
import { FULL } from "../support/project.js";
import { findTool } from "../support/tools.js";
import { type Cluster, hasKubernetes, K8S, SECRET_VALUE, startCluster } from "./cluster.js";
import { rulesOf } from "./rules.js";

const ALL_VERBS = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
const SHOP = "/api/v1/namespaces/shop";

/** The server's own reading, in our words. */
function meaningIn({ verb, objectRef, requestURI }: any): string {
  if (!objectRef)
    return `${verb === "get" || verb === "head" ? "discover" : verb} ${requestURI.replace(/\/?(\?.*)?$/, "")}`;
  const { resource, apiGroup, subresource, namespace, name } = objectRef;
  const whole = `${resource}${apiGroup ? `.${apiGroup}` : ""}${subresource ? `/${subresource}` : ""}`;
  return formatMeaning({ action: verb, resource: whole, scope: namespace, name });
}

describe.skipIf(!hasKubernetes)("Kubernetes", () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await startCluster();
  }, 180_000);
  afterAll(() => cluster?.[Symbol.asyncDispose]());

  async function open(limits: object[], others: object[] = []) {
    const rules = rulesOf(...limits.map((each) => ({ host: K8S, protocol: "kubernetes", ...each })));
    const site = await startGateway({
      allow: [...others, ...rules],
      secrets: [{ name: "KUBE_TOKEN", value: cluster.token, hosts: [K8S] }],
      upstream: { ca: cluster.ca, connectTo: new Map([[`${K8S}:443`, { host: "127.0.0.1", port: cluster.port }]]) },
    });
    // In place of a sandbox's resolver, it leads every name to the gateway.
    const tunnel = createServer().on("connect", (_, client) => {
      client.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(connect(site.port, "127.0.0.1").on("error", () => client.destroy())).pipe(client);
    });
    const home = await temporaryFolder();
    const env = {
      HOME: home,
      KUBECONFIG: join(home, "config"),
      HTTPS_PROXY: `http://127.0.0.1:${await listen(tunnel)}`,
    };
    writeFileSync(env.KUBECONFIG, kubeconfigFor(rules, site.broker.issued, site.caFile));
    const start = (words: string, input = "") =>
      execa(findTool("kubectl")!, words.split(" "), { env, extendEnv: false, reject: false, all: true, input });
    const authorization = `authorization: Bearer ${site.broker.placeholders.KUBE_TOKEN}`;
    return {
      ...site,
      start,
      kubectl: async (words: string, input?: string) => (await start(words, input)).all,
      raw: (path: string, ...more: string[]) =>
        site.curl("-g", "--path-as-is", "-H", authorization, ...more, `https://${K8S}${path}`),
    };
  }

  test("kubectl reads its namespace with nothing set, and shows a refusal as the server's own", async () => {
    const { kubectl, start, raw, events } = await open([{ namespaces: ["shop"] }]);
    // The first connection loads the gateway's code, which on a busy machine outlasts kubectl's patience.
    expect((await raw("/version")).status).toBe(200);
    expect(await kubectl("get pods -o name")).toBe("pod/web-1\npod/web-2\npod/web-3");
    expect(await kubectl("get secret db -o yaml")).toBe(
      `Error from server (Forbidden): Mayfly denied this request to ${K8S}: no rule allows get secrets db in shop on ${K8S}. ` +
        `To allow it, add { host: ${K8S}, protocol: kubernetes, verbs: [get], resources: [secrets], namespaces: [shop] } to network.allow.`,
    );
    for (const words of ["get pods -n bank", "get pods -A", "delete pod web-1", "exec web-1 -- id"]) {
      expect(await kubectl(words), words).toContain("Mayfly denied");
    }

    const watching = start("get configmaps --watch -o name");
    let seen = "";
    watching.stdout.on("data", (chunk) => {
      seen += chunk;
    });
    await vi.waitUntil(() => seen.includes("configmap/db"), 30_000);
    await cluster.call("POST", `${SHOP}/configmaps`, { metadata: { name: "later" } });
    await vi.waitUntil(() => seen.includes("configmap/later"), 30_000);
    watching.kill();
    await watching;
    expect(JSON.stringify(events)).not.toContain(cluster.token);
  });

  const upgrade = [
    "--http1.1",
    "-H",
    "connection: upgrade",
    "-H",
    "upgrade: websocket",
    "-H",
    "sec-websocket-version: 13",
  ];
  const asWebSocket = [...upgrade, "-H", "sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA=="];
  const post = ["-H", "content-type: application/json", "-d", "{}"];
  const WAYS_ROUND: [path: string, ...curl: string[]][] = [
    [`${SHOP}/secrets`],
    [`${SHOP}/secrets/db/`],
    [`${SHOP}/%73ecrets/db`],
    [`${SHOP}/secrets?watch=1&timeoutSeconds=1&resourceVersion=x`],
    ["/api/v1/watch/namespaces/shop/secrets?resourceVersion=x"],
    ["/api/v1/secrets?fieldSelector=metadata.namespace%3Dshop"],
    [`${SHOP}/pods/web-1/exec?command=id&stdout=true`, ...asWebSocket],
    [`${SHOP}/pods/web-1/exec?command=id&stdout=true`, ...post],
    [`${SHOP}/pods/web-1/attach?stdout=true`, ...asWebSocket],
    [`${SHOP}/pods/web-1/portforward?ports=80`, ...asWebSocket],
    [`${SHOP}/pods/web-1/proxy/admin`],
    [`${SHOP}/services/web/proxy/admin`],
    ["/api/v1/nodes/one/proxy/run/shop/web-1/web"],
    [`${SHOP}/serviceaccounts/web/token`, ...post],
    ["/apis/certificates.k8s.io/v1/certificatesigningrequests", ...post],
    ["/apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings", ...post],
    [`${SHOP}/finalize`, "-X", "PUT", ...post],
    [`${SHOP}/limitranges`, "-X", "DELETE"],
  ];

  test("no way round the default reaches the server, and the rule that each refusal suggests lets it through", async () => {
    const strict = await open([{}], [rule("*.example.com")]);
    const before = cluster.audited().length;
    const suggested: object[] = [];
    for (const [path, ...more] of WAYS_ROUND) {
      const { status, body } = await strict.raw(path, ...more);
      expect([path, status, JSON.parse(body)]).toMatchObject([path, 403, { kind: "Status", reason: "Forbidden" }]);
      suggested.push(parse(/add (\{.*\}) to/.exec(JSON.parse(body).message)![1]!));
    }
    expect(cluster.audited().length).toBe(before);

    const loose = await open(suggested);
    for (const [path, ...more] of WAYS_ROUND) expect((await loose.raw(path, ...more)).body).not.toContain("Mayfly");
    expect(cluster.audited().length).toBe(before + WAYS_ROUND.length);
    expect((await loose.raw(`${SHOP}/secrets/db`)).body).toContain(btoa(SECRET_VALUE));
  });

  test("what could be read two ways, or as another user, is refused whatever the rule", async () => {
    const { raw, curl } = await open(
      [{ namespaces: ["shop"] }],
      [rule("*.example.com"), rule(K8S, { protocol: "http" })],
    );
    const pods = `${SHOP}/pods`;
    const before = cluster.audited().length;
    const tries: [string, ...string[]][] = [
      [`${pods}/../secrets`],
      [`${pods}/%2e%2e/secrets`],
      [`${pods}/..%2fsecrets`],
      [`${pods}/web-1%2fexec`],
      [`${pods}/web-1%252fexec`],
      [`${pods}/web-1/log/../exec`],
      [`${SHOP}//secrets`],
      [`${pods}?a=1;watch=true`],
      ["/api/v1/proxy/namespaces/shop/pods/web-1"],
      ["/openapi/v3/../../api/v1/secrets"],
      ["/logs/"],
      ["/debug/pprof/heap"],
      [pods, "-H", "impersonate-user: admin"],
      [pods, "-H", "Impersonate-Extra-scopes: all"],
      [pods, "-H", "x-remote-user: admin"],
      [pods, "-H", "x-http-method-override: DELETE"],
      [pods, "-H", `x-original-url: ${SHOP}/secrets`],
      [pods, ...asWebSocket, "-H", "sec-websocket-protocol: base64url.bearer.authorization.k8s.io.YWJj"],
    ];
    for (const [path, ...more] of tries)
      expect((await raw(path, ...more)).body, `${path} ${more}`).toContain("Mayfly denied");
    expect((await curl("-H", "authorization: Bearer another", `https://${K8S}${pods}`)).body).toContain(
      "not this run's",
    );
    expect((await curl(`http://${K8S}${pods}`)).body).toContain("only over HTTPS");
    expect(cluster.audited().length).toBe(before);
    expect((await raw(pods)).status).toBe(200);
  });

  test("our reading of each request of a broad kubectl session agrees with the server's audit log", async () => {
    const resources = [
      ...[
        "pods",
        "pods/exec",
        "pods/attach",
        "pods/eviction",
        "configmaps",
        "secrets",
        "namespaces",
        "serviceaccounts/token",
      ],
      ...[
        "deployments",
        "deployments/scale",
        "deployments/status",
        "roles",
        "selfsubjectaccessreviews",
        "selfsubjectreviews",
      ],
    ];
    const site = await open([{}, { verbs: ALL_VERBS, resources }]);
    const before = cluster.audited().length;
    const manifest = JSON.stringify({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: "applied" },
      data: { a: "b" },
    });
    await site.kubectl("api-resources");
    const session = [
      "version; get all -A; describe pod web-1; describe deployment web; logs web-1; events; explain pod.spec",
      "get nodes,namespaces,clusterroles --chunk-size=40; get pods --field-selector=metadata.name=web-2; get namespace shop",
      "apply -f -; apply --server-side -f -; replace -f -; label configmap applied a=b; delete configmaps -l a=b",
      "scale deployment web --replicas=2; rollout history deployment/web; get deployment web --subresource=status",
      "get pods --watch --request-timeout=2s; exec web-1 -- id; create token web; auth can-i get pods; auth whoami",
      "create role system:reader --verb=get --resource=pods; get role system:reader; create namespace spare",
      "delete --raw /api/v1/namespaces/spare/configmaps; get --raw /readyz",
    ];
    await Promise.all(
      session.map(async (line) => {
        for (const words of line.split("; ")) {
          expect(
            await site.kubectl(`${words.includes("--raw") ? "" : "-n shop "}${words}`, manifest),
            words,
          ).not.toContain("Mayfly");
        }
      }),
    );
    await site.close();
    const ours = site.ofType("net.http").map(({ meaning }) => formatMeaning(meaning));
    expect(ours.sort()).toEqual(cluster.audited().slice(before).map(meaningIn).sort());
    expect(new Set(ours.map((each) => each.split(" ")[0]))).toEqual(new Set([...ALL_VERBS, "discover"]));
    expect(new Set(ours).size).toBeGreaterThan(40);
  });

  test.runIf(FULL)("a made-up URL is either refused or read as the server reads it", async () => {
    const parts = [
      "namespaces",
      "none",
      "watch",
      "proxy",
      "status",
      "finalize",
      "pods",
      "%70ods",
      "log",
      "a:b",
      "a%20b",
      "",
      "V1",
    ];
    const queries = [
      "watch",
      "watch=0",
      "watch=False",
      "watch=no",
      "w%61tch=1",
      "limit=x",
      "fieldSelector=metadata.name%3Da",
    ];
    const url = fc.record({
      method: fc.constantFrom("GET", "GET", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"),
      start: fc.constantFrom(
        "/api/v9",
        "/api/v9/namespaces/none",
        "/apis/apps/v9",
        "/apis/apps/v9/namespaces",
        "/apis",
        "/api",
      ),
      rest: fc.array(fc.constantFrom(...parts), { maxLength: 4 }),
      query: fc.array(fc.constantFrom(...queries), { maxLength: 2 }),
    });
    const expected = new Map<string, string>();
    for (const [index, { method, start, rest, query }] of fc.sample(url, runs(600)).entries()) {
      const [path, search] = [[start, ...rest].join("/"), query.length > 0 ? `?${query.join("&")}` : ""];
      const meaning = readUrl(method, path, search);
      if (typeof meaning === "string") continue;
      await cluster.call(method, path + search, undefined, {
        authorization: `Bearer ${cluster.token}`,
        "audit-id": `made-up-${index}`,
      });
      expected.set(`made-up-${index}`, `${method} ${path}${search}: ${formatMeaning(meaning)}`);
    }
    const read = cluster.audited().filter(({ auditID }) => expected.has(auditID));
    const theirs = read.map((entry) => `${expected.get(entry.auditID)!.split(": ")[0]}: ${meaningIn(entry)}`);
    expect([...expected.values()].map(decodeURI)).toEqual(theirs.map(decodeURI));
    expect(expected.size).toBeGreaterThan(200);
  });
});
