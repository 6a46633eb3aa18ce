import { describe, expect, test } from "vitest";
import { TOKENS_PER_CALL } from "../support/model-server.js";
import { FULL, filesHolding } from "../support/project.js";
import { MODEL_KEY, makeAgentProject, OTHER_AGENTS, WITH_MIRRORS } from "./agent-project.js";

const EDIT = { write: "src/b.txt", content: "from the model\n" };
/** OpenCode needs more than the other tests' 512 MiB. */
const sandbox = { memory: "2GiB" };
const CLOSING = "Added the file.\n\nPlease check the section number.";

describe.for(OTHER_AGENTS)("$preset", { skip: !FULL }, ({ preset, host }) => {
  const agent = { preset, prompt: "Add a file." };

  test("publishes under a spend cap, with its closing message, and nothing is denied", {
    timeout: 600_000,
  }, async () => {
    const search = { tool: /^grep/, input: { pattern: "from the mod.l" } };
    await using project = await makeAgentProject(
      [EDIT, { shell: "env; echo new >src/a.txt" }, search, { say: CLOSING }],
      {
        task: { agent, sandbox, budget: { usd: 2 } },
        env: WITH_MIRRORS,
      },
    );
    const run = await project.run();
    expect(run, run.message + run.log()).toMatchObject({ reason: "published", closingMessage: CLOSING, denials: [] });
    expect(project.repo.git("diff", "--name-only", "main", run.branch)).toBe("src/a.txt\nsrc/b.txt");
    expect(run.log()).toMatch(
      /^> .*echo new >src\/a.txt\n> grep.*\nAdded the file. Please check the section number.\nfinished/m,
    );

    const { calls } = project.model;
    expect(calls.map((call) => call.host)).toEqual([host, host, host, host]);
    expect(JSON.stringify(calls.at(-1)!.body)).toMatch(
      /API_KEY=mayfly_placeholder_.*Line 1: from the model|API_KEY=mayfly_placeholder_.*L1: from the model/,
    );
    expect(run.spend.tokens).toBe(4 * TOKENS_PER_CALL);
    expect(run.spend.usd).toBeGreaterThan(0);
    expect(run.events("model.usage").filter((usage: any) => usage.estimated || usage.priceAssumed)).toEqual([]);
    expect(filesHolding(project.home, MODEL_KEY)).toEqual([]);
  });

  test("one that never stops is ended by the cap, with its work kept", async () => {
    const steps = Array.from({ length: 30 }, (_, step) => ({ shell: `echo ${step}` }));
    await using project = await makeAgentProject([EDIT, ...steps], {
      task: { agent, sandbox, budget: { tokens: 75_000 } },
    });
    const run = await project.run();
    expect(run, run.printed).toMatchObject({ exitCode: 4, reason: "budget_exhausted" });
    expect(project.model.calls.length * TOKENS_PER_CALL).toBeLessThanOrEqual(75_000);
    expect((await project.mayfly("diff", "last")).stdout).toContain("+from the model");
  });

  test("a wrong key fails the run in the provider's words", async () => {
    await using project = await makeAgentProject([EDIT], {
      task: { agent, sandbox },
      env: { KEY: "wrong-key-19c4e07ab3" },
    });
    expect(await project.run()).toMatchObject({
      reason: "agent_failed",
      message: expect.stringContaining("Invalid API key"),
    });
  });
});
