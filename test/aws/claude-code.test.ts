// The real Claude Code, in a sandbox, against stand-ins that check its signatures and tokens.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { ensureAgentImage } from "../agents/agent-project.js";
import { FULL } from "../support/project.js";
import { ASSUMED, makeCloudProject } from "./project.js";
import { GOOGLE_HOSTS, makeAws, makeClaude, makeGoogle } from "./stand-ins.js";

const [BEDROCK, VERTEX] = ["bedrock-runtime.eu-west-1.amazonaws.com", "europe-west1-aiplatform.googleapis.com"];

const makeModel = () =>
  makeClaude(({ messages }) =>
    JSON.stringify(messages).includes("tool_result")
      ? { type: "text", text: "Done." }
      : { type: "tool_use", id: "toolu_1", name: "Bash", input: { command: "echo new > src/a.txt; env" } },
  );
const taskFor = (baseUrl: string) => ({
  agent: { preset: "claude-code", prompt: "Change a.txt.", baseUrl },
  budget: { usd: 5, time: "90s" },
  sandbox: { memory: "1GiB" },
});

function expectMetered(result: any, { calls }: ReturnType<typeof makeModel>, realValues: string[]) {
  expect(result, result.log()).toMatchObject({ reason: "published" });
  expect(result.events("model.usage")).toMatchObject(
    calls.map(() => ({ tokens: 1100, usd: 0.0066, estimated: false })),
  );
  expect(result.events("net.http").filter(({ verdict }: any) => verdict === "deny")).toEqual([]);
  const seen = JSON.stringify(calls.map(({ messages }) => messages));
  expect(seen).toContain("mayfly_placeholder_");
  for (const value of realValues) expect(seen + result.log()).not.toContain(value);
}

describe.skipIf(!FULL)("Claude Code", () => {
  beforeAll(() => ensureAgentImage("claude-code").then(() => {}));

  test("works on Bedrock, with a role assumed for the run", async () => {
    const model = makeModel();
    const aws = makeAws(model.serve);
    await using project = await makeCloudProject(aws.handler, [BEDROCK, "bedrock.eu-west-1.amazonaws.com"], {
      task: taskFor(`https://${BEDROCK}`),
      config: { secrets: { BEDROCK: ASSUMED } },
    });
    expectMetered(await project.run(), model, aws.realValues());
    expect(model.calls.at(-1).url).toBe("/model/eu.anthropic.claude-opus-5-5/invoke-with-response-stream");
  });

  test("works on Vertex, with a token minted outside", async () => {
    const model = makeModel();
    const google = makeGoogle(model.serve);
    await using project = await makeCloudProject(google.handler, [VERTEX, ...GOOGLE_HOSTS], {
      task: taskFor(`https://${VERTEX}/v1/projects/shop/locations/europe-west1`),
      config: { secrets: { VERTEX: { google: { credentials: { file: "google.json" } }, hosts: [VERTEX] } } },
    });
    writeFileSync(join(project.folder, "google.json"), JSON.stringify(google.credentials));
    expectMetered(await project.run(), model, google.tokens);
    expect(model.calls.at(-1).url).toContain(
      "/projects/shop/locations/europe-west1/publishers/anthropic/models/claude-opus-5-5:streamRawPredict",
    );
  });
});
