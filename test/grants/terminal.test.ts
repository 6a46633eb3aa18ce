import { expect, test } from "vitest";
import { FULL, filesHolding, finished } from "../support/project.js";
import { API, DOCS, inTerminal, makeSite, OTHER, REAL_KEY } from "./support.js";

const CHANGE = "echo new > src/a.txt";
const DEPLOY = { host: API, methods: ["POST"], paths: ["/deploy"], ask: true };
const deploy = (body: string) => `printf '${body}' | curl -sS --data-binary @- "https://${API}/deploy?key=$API_KEY"`;
const inQuery = { secrets: { API_KEY: { from: { env: "API_KEY" }, hosts: [API], query: "key" } } };

test("at a terminal, a person grants a host, refuses another, and answers a held request", async () => {
  const run = [DOCS, OTHER, OTHER, "above.example.com"].map((host) => `curl -sS https://${host}/`);
  const site = await makeSite({
    task: {
      agent: { run: [...run, deploy("to=prod\\033[2J\\rto=test"), CHANGE].join("\n") },
      secrets: ["API_KEY"],
      network: { allow: [DEPLOY] },
    },
    config: { ...inQuery, ceiling: { network: { allow: [API, DOCS, OTHER] } } },
  });
  const terminal = inTerminal(site, "run");
  expect(await terminal.sees("[y/N]")).toContain(`The agent wants ${DOCS}`);
  // The second line is typed ahead, and must answer nothing.
  terminal.type("y\ry\r");
  const second = await terminal.sees("[y/N]");
  expect(second).toContain(`add ${DOCS} to network.allow`);
  expect(second).toContain(`The agent wants ${OTHER}`);
  terminal.type("n\r");
  const held = await terminal.sees("[y/N]");
  expect(held).toContain(`> POST https://${API}/deploy?key=mayfly_placeholder_`);
  expect(held).toContain("> to=prod\\x1b[2J\\x0dto=test");
  expect(held).not.toContain("The agent wants");
  expect(site.bodies).toEqual([""]);
  terminal.type("y\r");

  const { exitCode, screen } = await terminal.ended;
  expect(exitCode, screen).toBe(0);
  expect(site.upstream.requests).toMatchObject([
    { host: DOCS },
    { url: `/deploy?key=${encodeURIComponent(REAL_KEY)}` },
  ]);
  expect(site.bodies[1]).toBe("to=prod\x1b[2J\rto=test");
  expect(await site.journalled(({ type }) => type === "ask.answered")).toMatchObject({ answer: "approved" });
  expect(filesHolding(site.home, "Qx7Zr2")).toEqual([]);
});

test.runIf(FULL)(
  "with no terminal, a denied host waits for nobody, and a held request is answered by command",
  async () => {
    const site = await makeSite({
      task: {
        agent: { run: [`curl -sS https://${DOCS}/`, deploy("first"), deploy("second"), CHANGE].join("\n") },
        secrets: ["API_KEY"],
        network: { allow: [DEPLOY] },
      },
      config: inQuery,
    });
    const started = site.start("run");
    await started.sees("Held for a person");
    const [first] = await site.json("answer", "last");
    expect((await site.mayfly("answer", "last")).stdout).toContain("> first");
    expect((await site.json("answer", "last", "--yes")).error.code).toBe("bad_arguments");
    await site.mayfly("answer", "last", first.request, "--no", "--reason", "Try the other");
    const second = await site.journalled(({ type, request }) => type === "ask.held" && request !== first.request);
    expect((await site.json("answer", "last", first.request, "--yes")).error.code).toBe("wrong_state");
    expect(await site.json("answer", "last", second.request, "--yes")).toMatchObject({ verdict: "approved" });

    const run = await finished(started);
    expect(run.log()).toMatch(/no rule allows docs.*refused it: Try the other.*hello from api/s);
    expect(site.bodies).toEqual(["second"]);
    expect(await site.json("verify", "last")).toMatchObject({ ok: true });
  },
);

test.runIf(FULL).for([
  ["in the background", (line: string) => `set -m; ${line} & wait $!`],
  ["under CI", (line: string) => `CI=true ${line}`],
  ["with no input", (line: string) => `${line} </dev/null`],
] as const)("a run %s asks nothing", async ([, wrap]) => {
  const site = await makeSite({ task: { agent: { run: `curl -sS https://${DOCS}/; ${CHANGE}` } } });
  const { exitCode, screen } = await inTerminal(site, "run", wrap).ended;
  expect(exitCode, screen).toBe(0);
  expect(screen).toContain(`no rule allows ${DOCS}`);
  expect(screen).not.toContain("[y/N]");
});

test.runIf(FULL)("Ctrl-C at a question stops the run, and grants nothing", async () => {
  const site = await makeSite({ task: { agent: { run: `curl -sS https://${DOCS}/; sleep 100` } } });
  const terminal = inTerminal(site, "run");
  await terminal.sees("[y/N]");
  terminal.type("\x03");
  expect((await terminal.ended).exitCode).toBe(130);
  expect(site.upstream.requests).toEqual([]);
});

test.runIf(FULL)("after one question that nobody answers, no host waits again", async () => {
  const site = await makeSite({
    task: { agent: { run: `curl -sS https://${DOCS}/; curl -sS https://${OTHER}/; ${CHANGE}` } },
  });
  const { exitCode, screen } = await inTerminal(site, "run").ended;
  expect(exitCode, screen).toBe(0);
  expect(screen).toContain(`The agent wants ${DOCS}`);
  expect(screen).not.toContain(`The agent wants ${OTHER}`);
  expect(site.upstream.requests).toEqual([]);
});
