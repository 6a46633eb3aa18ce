// Follows docs/kubernetes.md with its own commands, config and task. Only the model is a stand-in.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { packagePath } from "../../src/base/places.js";
import { ensureAgentImage, MODEL_KEY } from "../agents/agent-project.js";
import { GITEA, startGitea } from "../support/gitea.js";
import { startModelServer } from "../support/model-server.js";
import { FULL, filesHolding, makeProject } from "../support/project.js";
import { findTool } from "../support/tools.js";
import { hasKubernetes, K8S, SECRET_VALUE, startCluster } from "./cluster.js";

const guide = readFileSync(packagePath("docs/kubernetes.md"), "utf8");
const blocks = (language: string) =>
  [...guide.matchAll(/^```(\w*)\n(.*?)^```/gms)].filter(([, each]) => each === language).map(([, , text]) => text!);
const oneLine = (text: string) => text.replace(/\s+/g, " ").trim();

const manifest = (port: number) => `apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: shop }
spec: { template: { spec: { containers: [{ name: web, env: [{ name: DB_PORT, value: "${port}" }] }] } } }
`;
/** A service account's token is a JWT, so one can be looked for without being known. */
const FIND_TOKENS = `{ env; cat $KUBECONFIG; kubectl config view --raw; kubectl get pods -v=9; cat /proc/[0-9]*/environ; } 2>&1 | grep -ac 'eyJhbGci'`;

test.runIf(FULL && hasKubernetes && GITEA)(
  "the guide leads to a pull request from an agent that could only read the cluster",
  async () => {
    await ensureAgentImage("claude-code");
    await using cluster = await startCluster();
    await using gitea = await startGitea();
    await using model = await startModelServer(MODEL_KEY, [
      {
        shell: "kubectl get pods; kubectl get pod web-1 web-2 web-3; kubectl events; kubectl get configmap db -o yaml",
      },
      {
        shell: `kubectl get secret db; kubectl exec web-1 -- id; kubectl delete pod web-1; echo "tokens: $(${FIND_TOKENS})"`,
      },
      { shell: "sed -i s/5433/5432/ deploy/web.yaml" },
      { say: "DB_PORT was 5433, and the database listens on 5432." },
    ]);
    const [config, task] = blocks("yaml") as [string, string];
    await using project = makeProject({
      files: {
        "mayfly.yaml": task,
        "deploy/web.yaml": manifest(5433),
        "deploy/kustomization.yaml": "resources: [web.yaml]\n",
      },
      env: { ANTHROPIC_API_KEY: MODEL_KEY, PATH: `${dirname(findTool("kubectl")!)}:${process.env.PATH}` },
    });
    const settings = join(project.env.HOME, ".config/mayfly");
    Object.assign(project.env, { KUBECONFIG: cluster.adminConfig, MAYFLY_CONFIG: join(settings, "config.yaml") });
    project.repo.git("remote", "add", "origin", await gitea.addRepository("shop", project.repo.root));

    // A controller that this cluster lacks would fill in the role.
    const roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    const { rules } = JSON.parse((await cluster.call("GET", `${roles}/system:aggregate-to-view`)).body);
    await cluster.call("PUT", `${roles}/view`, { metadata: { name: "view" }, rules });
    await execa("sh", ["-ec", blocks("sh")[0]!], { env: project.env });
    appendFileSync(join(settings, "cluster-ca.pem"), `\n${gitea.ca}\n${model.ca}`);
    const written = parse(config);
    const connectTo = {
      ...gitea.connectTo,
      ...model.connectTo("api.anthropic.com"),
      [`${K8S}:443`]: `127.0.0.1:${cluster.port}`,
    };
    writeFileSync(
      project.env.MAYFLY_CONFIG,
      JSON.stringify({ ...written, ...gitea.config, upstream: { ...written.upstream, connectTo } }),
    );

    const [checked, refused, audited] = blocks("") as [string, string, string];
    const check = await project.mayfly("check");
    expect(oneLine(check.stdout), check.stderr).toContain(oneLine(checked));
    const run = await project.run("--provisioner", "runc");
    expect(run, run.printed).toMatchObject({ reason: "published" });
    expect((await gitea.api("GET", "/repos/acme/shop/pulls")).body).toMatchObject([{ head: { sha: run.commit } }]);
    expect((await gitea.api("GET", `/repos/acme/shop/raw/deploy/web.yaml?ref=${run.commit}`)).body).toBe(
      manifest(5432),
    );

    const told = JSON.stringify(model.calls.at(-1)!.body.messages);
    for (const text of [
      "connect to db:5433 refused",
      oneLine(refused),
      "pods/exec web-1",
      "delete pods web-1",
      "tokens: 0",
    ]) {
      expect(told).toContain(text);
    }
    expect(told).not.toContain(btoa(SECRET_VALUE));
    expect(filesHolding(run.dir, "eyJhbGciOi")).toEqual([]);
    const { stdout } = await project.mayfly("audit", "last");
    for (const line of audited.trim().split("\n").slice(1)) expect(stdout).toContain(line.trim());
  },
  600_000,
);
