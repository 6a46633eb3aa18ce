import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HAS_FLEET, startFleet, until } from "../../support/fleet.js";
import { FULL } from "../../support/project.js";
import { attach, open } from "./server.js";

test.skipIf(!FULL || !HAS_FLEET)("the page lists, approves, follows and stops what other machines run", async () => {
  await using fleet = await startFleet();
  await fleet.startWorker("page");
  const [client, host] = [fleet.machine({ fleet: { queue: "page" } }), fleet.machine({ fleet: { queue: "page" } })];
  await using server = await attach(host.launch("serve", "--json", "--port", "0"), host.home);
  const session = await server.logIn();
  const find = (state: string) => until(async () => (await server.api(`/runs?state=${state}`)).json.runs[0]?.id);

  const { id, commit } = await client.run({ publish: { approval: "required" } });
  expect(await find("awaiting_approval")).toBe(id);
  expect(existsSync(join(host.home, "runs", id, "journal.jsonl"))).toBe(false);
  expect((await session.get(`/runs/${id}`)).body).toMatch(/class="added".*<td>new</);
  expect((await session.post(`/runs/${id}/approve`, { commit, by: "Ada" })).status).toBe(303);
  expect(await client.json("show", id)).toMatchObject({
    reason: "published",
    // The server signs as one sender, and so cannot vouch for the name that was typed.
    approval: { decision: { by: expect.stringMatching(/^person-\d+$/) } },
  });

  const submitted = client.submit({ agent: { run: "echo working; sleep 600" } });
  const live = await find("live");
  let events = "";
  const stream = await open(`${server.url}/api/runs/${live}/logs`, { headers: server.bearer });
  stream.on("data", (more) => (events += more));
  await until(() => events.includes("working"));
  expect((await session.post(`/runs/${live}/stop`)).status).toBe(303);
  expect((await submitted.ended).exitCode).toBe(130);
  await until(() => events.includes("event: end"));
});
