import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import * as mayfly from "../../src/index.js";
import { FULL, finished, taskYaml } from "../support/project.js";
import { API, DOCS, denialOf, makeSite, OTHER, untilAllowed } from "./support.js";

const CHANGE = "echo new > src/a.txt";
const statusOf = (url: string) => `curl -s -o /dev/null -w '${url} %{http_code}\\n' ${url}`;

test("a grant reaches the running agent, stays within the ceiling and its list, and is in the receipt", async () => {
  const site = await makeSite({
    task: {
      agent: { run: [untilAllowed(`https://${DOCS}/`), statusOf(`https://${OTHER}/`), CHANGE].join("\n") },
      gate: statusOf(`https://${DOCS}/`),
      network: { deny: [API] },
    },
    config: { ceiling: { network: { allow: [API, DOCS] } } },
  });
  const started = site.start("run");
  await site.journalled(denialOf(DOCS));
  const places = { home: site.home, config: site.config };
  expect(await mayfly.listQuestions("last", places)).toMatchObject({
    canAllow: true,
    denied: [{ host: DOCS, list: "allow" }],
  });
  const [above, denied] = await Promise.all(
    [OTHER, API].map((host) => mayfly.allowHost("last", host, places).catch((error) => ({ error }))),
  );
  expect((above as any).error).toMatchObject({
    code: "above_ceiling",
    message: expect.stringContaining("config.yaml:"),
  });
  expect((denied as any).error).toMatchObject({
    code: "above_ceiling",
    message: expect.stringContaining(`denies ${API}`),
  });
  expect(site.upstream.requests).toEqual([]);

  const allowed = await site.mayfly("allow", "last", DOCS, "--reason", "It needs the manual");
  expect(allowed).toMatchObject({ exitCode: 0, stdout: expect.stringContaining(`add ${DOCS} to network.allow`) });
  const run = await finished(started);
  expect(run.reason).toBe("published");
  expect(run.log()).toContain(`hello from ${DOCS}\nhttps://${OTHER}/ 403`);
  expect(run.log("gate")).toContain(`https://${DOCS}/ 403`);
  const by = expect.stringContaining("@");
  expect(run.events("net.granted")).toMatchObject([{ rule: DOCS, list: "allow", by, why: "It needs the manual" }]);
  expect(run.events("order.refused")).toHaveLength(2);

  const [byCommit, byTask] = await Promise.all(
    [[], ["--task", "mayfly.yaml"]].map((more) => site.json("verify", "--commit", run.commit, ...more)),
  );
  expect([byCommit.ok, byCommit.receipt.grants]).toEqual([true, [{ rule: DOCS, list: "allow" }]]);
  expect(byTask.problems).toMatchObject([{ code: "wrong_task", message: expect.stringContaining(DOCS) }]);
});

test("a denial says to add a host; the user does, and resumes", async () => {
  const task = { agent: { run: [untilAllowed(`https://${DOCS}/`), `curl -fsS https://${OTHER}/`, CHANGE].join("\n") } };
  const site = await makeSite({ task });
  const started = site.start("run");
  const denial = await site.journalled(denialOf(DOCS));
  expect(denial.suggestion).toBe(`add ${DOCS} to network.allow`);
  started.child.kill("SIGINT");
  expect(await finished(started)).toMatchObject({ state: "blocked" });

  const edit = (more: object) => writeFileSync(join(site.repo.root, "mayfly.yaml"), taskYaml({ ...task, ...more }));
  edit({ network: { allow: [DOCS] }, gate: "echo weaker" });
  expect((await site.json("resume", "last")).error.code).toBe("world_changed");
  edit({ network: { allow: [DOCS] } });
  expect(await site.json("allow", "last", OTHER)).toMatchObject({ state: "on_resume" });

  const run = await finished(site.start("resume", "last"));
  expect(run.reason).toBe("published");
  expect(run.log()).toContain(`hello from ${DOCS}\nhello from ${OTHER}`);
  expect(run.events("net.granted")).toMatchObject([{ rule: DOCS, isFromTask: true }, { rule: OTHER }]);
  expect(await site.json("verify", "last")).toMatchObject({
    ok: true,
    receipt: { grants: [{ rule: DOCS }, { rule: OTHER }] },
  });
});

test.runIf(FULL)("a grant outlives a crash, unless the ceiling has been lowered since", async () => {
  const lines = [untilAllowed(`https://${API}/`), statusOf(`https://${DOCS}/`), statusOf(`https://${OTHER}/`), CHANGE];
  const site = await makeSite({ task: { agent: { run: lines.join("\n") } } });
  const started = site.start("run");
  await site.journalled(denialOf(API));
  for (const host of [DOCS, OTHER]) expect(await site.json("allow", "last", host)).toMatchObject({ state: "live" });
  expect(await site.json("allow", "last", DOCS)).toMatchObject({ state: "already" });
  started.child.kill("SIGKILL");
  await started.ended;

  site.reconfigure({ ceiling: { network: { allow: [API, DOCS] } } });
  expect((await site.json("allow", "last", "more.example.com")).error.code).toBe("above_ceiling");
  expect(await site.json("allow", "last", API)).toMatchObject({ state: "on_resume" });
  const run = await finished(site.start("resume", "last"));
  expect(run.log()).toContain(`https://${DOCS}/ 200\nhttps://${OTHER}/ 403`);
  expect(run.warnings.join()).toContain(`${OTHER} is no longer granted`);
  expect((await site.json("allow", "last", OTHER)).error.code).toBe("wrong_state");
});

test.runIf(FULL)("a set-up's grant is its own, opens a port, and fills no cache", async () => {
  const site = await makeSite({
    task: {
      setup: [untilAllowed(`https://${API}/`), `curl -fsS https://${DOCS}:8443/`],
      agent: { run: [statusOf(`https://${API}/`), CHANGE].join("\n") },
    },
  });
  const started = site.start("run");
  await site.journalled(denialOf(API));
  expect(await site.json("allow", "last", `${DOCS}:8443`, "--list", "setup")).toMatchObject({ state: "live" });
  expect(await site.json("allow", "last", API)).toMatchObject({ list: "setup", state: "live" });
  const run = await finished(started);
  expect(run.reason).toBe("published");
  expect(run.log()).toContain(`https://${API}/ 403`);
  expect(run.log("gate-setup")).toContain(`hello from ${DOCS}:8443`);
  expect(run.events("setup.cached")).toEqual([]);
});

test.runIf(FULL)("a grant undoes no rule's limits, no ceiling's ask and no spend cap", async () => {
  const site = await makeSite({
    task: {
      agent: {
        run: [
          untilAllowed(`-d x https://${API}/notes`),
          statusOf(`https://${API}/other`).replace("-s", "-s -d x"),
          CHANGE,
        ].join("\n"),
      },
      network: { allow: [{ host: API, methods: ["GET"] }] },
    },
    config: {
      ceiling: { network: { allow: [API, "api.anthropic.com", { host: API, paths: ["/notes"], ask: true }] } },
    },
  });
  const started = site.start("run");
  await site.journalled(denialOf(API));
  expect((await site.json("allow", "last", API)).error.remedy).toContain("--method");
  expect((await site.json("allow", "last", "api.anthropic.com")).error.message).toContain("no cap");
  expect(await site.json("allow", "last", API, "--method", "post", "--path", "/notes")).toMatchObject({
    state: "live",
  });
  const { request } = await site.journalled(({ type }) => type === "ask.held");
  await site.mayfly("answer", "last", request, "--yes");
  expect((await finished(started)).log()).toContain(`hello from ${API}\nhttps://${API}/other 403`);
});

test.runIf(FULL)("a line added to a task that uses a secret needs the user's trust", async () => {
  const task = { agent: { run: `${untilAllowed(`https://${DOCS}/`)}\n${CHANGE}` }, secrets: ["API_KEY"] };
  const site = await makeSite({ task: { ...task, network: { allow: [API] } }, config: { trustedTasks: [] } });
  await site.mayfly("trust");
  const started = site.start("run");
  await site.journalled(denialOf(DOCS));
  started.child.kill("SIGINT");
  await started.ended;
  const path = join(site.repo.root, "mayfly.yaml");
  writeFileSync(path, readFileSync(path, "utf8").replace(`- ${API}`, `- ${API}\n    - ${DOCS}`));
  expect((await site.json("resume", "last")).error).toMatchObject({ code: "untrusted_task" });
  await site.mayfly("trust");
  expect(await site.json("resume", "last")).toMatchObject({ reason: "published" });
});
