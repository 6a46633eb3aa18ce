// A person's cap, with real runs and searches against scripted models.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { startModelServer } from "../support/model-server.js";
import { FULL } from "../support/project.js";
import { serveTeam } from "./served-team.js";

const KEY = "real-model-key-7d41c09be352";
const call = { model: "scripted", max_tokens: 100, messages: [{ role: "user", content: "Hello" }] };
const GREEDY = `for i in 1 2 3 4 5 6; do
  curl -fsS https://api.anthropic.com/v1/messages -H "x-api-key: $KEY" -H content-type:application/json -d '${JSON.stringify(call)}'
done; echo new > src/a.txt`;

test.runIf(FULL)("runs, resumes and searches together keep to a person's cap", { timeout: 400_000 }, async () => {
  await using model = await startModelServer(KEY, [{ say: "Hello" }]);
  await using embeddings = createServer(async (request, response) => {
    const { input } = (await json(request)) as any;
    response.end(JSON.stringify({ data: input.map(() => ({ embedding: [1, 0] })), usage: { prompt_tokens: 10 } }));
  });
  await once(embeddings.listen(0, "127.0.0.1"), "listening");
  await using team = await serveTeam(
    { agent: { run: GREEDY }, secrets: ["KEY"], network: { allow: ["api.anthropic.com"] } },
    {
      ...{ model, env: { KEY }, files: { "README.md": "Hello\n" }, serve: { usdPerPersonPerDay: 0.35 } },
      config: {
        secrets: { KEY: { from: { env: "KEY" }, hosts: ["api.anthropic.com"], header: "x-api-key" } },
        embeddings: { baseUrl: `http://127.0.0.1:${(embeddings.address() as any).port}`, model: "vectors" },
        // Ten cents for a call of the model, and one for a call of the embeddings.
        models: { prices: { scripted: { input: 0, output: 1000 }, vectors: { input: 1000, output: 0 } } },
      },
    },
  );
  const [ada, bea] = (["ada", "bea"] as const).map(team.laptopOf) as any[];
  for (const laptop of [ada, bea]) await laptop.logIn(team.server.url);
  const usedBy = async (laptop: any) => (await laptop.json("whoami")).today[0].usedUsd;

  const first = await ada.json("run");
  expect(first).toMatchObject({ reason: "budget_exhausted", budgets: { usd: { limit: 0.35 } } });
  expect([model.calls.length, await usedBy(ada)]).toEqual([3, 0.3]);

  const again = [await ada.json("resume", first.id, "--budget", "usd=100"), await ada.json("run")];
  expect(again.map(({ reason }) => reason)).toEqual(["budget_exhausted", "budget_exhausted"]);
  expect([model.calls.length, await usedBy(ada)]).toEqual([3, 0.3]);

  const found = await ada.json("search", "hello");
  expect(found.mode).toBe("hybrid");
  expect(await usedBy(ada)).toBeCloseTo(0.3 + found.spend.usd, 9);
  const long = "hello ".repeat(20);
  expect(await ada.json("search", long)).toMatchObject({ mode: "keyword", spend: { usd: 0 } });
  expect((await bea.json("search", long)).mode).toBe("hybrid");

  await bea.json("resume", first.id, "--budget", "usd=100");
  expect([model.calls.length, await usedBy(bea)]).toEqual([6, 0.31]);
});
