import { expect, test } from "vitest";
import { startServer } from "../loops/serve/server.js";
import { FULL, finished } from "../support/project.js";
import { API, DOCS, denialOf, makeSite, OTHER, untilAllowed } from "./support.js";

test.runIf(FULL)(
  "the page and the API each grant a host and answer a request, which the page shows as text",
  async () => {
    const post = (body: string) => `printf '${body}' | curl -sS --data-binary @- https://${API}/`;
    const waits = [DOCS, OTHER].map((host) => untilAllowed(`https://${host}/`));
    const run = [...waits, post("<b>one\\342\\200\\256\\r"), post("two"), "echo new > src/a.txt"].join("\n");
    const site = await makeSite({ task: { agent: { run }, network: { allow: [{ host: API, ask: true }] } } });
    const started = site.start("run");
    await using server = await startServer(site);
    const page = await server.logIn();
    const path = `/runs/${(await site.journalled(denialOf(DOCS))).runId}`;

    expect((await page.get(path)).body).toContain(`aria-label="Allow ${DOCS}"`);
    expect((await page.post(`${path}/allow?list=allow`, { host: DOCS, by: "alice" })).status).toBe(303);
    await site.journalled(denialOf(OTHER));
    expect((await server.api(`${path}/allow`, { host: OTHER, by: "bob" })).json).toMatchObject({ state: "live" });

    const { request } = await site.journalled(({ type }) => type === "ask.held");
    const shown = /<pre tabindex="0">(POST.*?)<\/pre>/s.exec((await page.get(path)).body)![1];
    expect(shown).toMatch(/one.*202e/i);
    expect(shown).not.toMatch(/<b>|\u202e|\r/);
    await page.post(`${path}/answer`, { request, allow: "no", by: "alice" });
    await site.journalled((event) => event.type === "ask.held" && event.request !== request);
    const [held] = (await server.api(`${path}/questions`)).json.held;
    await server.api(`${path}/answer`, { request: held.request, allow: true, by: "bob" });

    const result = await finished(started);
    const people = [{ by: expect.stringContaining("alice") }, { by: expect.stringContaining("bob") }];
    for (const type of ["net.granted", "ask.answered"]) expect(result.events(type)).toMatchObject(people);
    expect(site.bodies.filter(Boolean)).toEqual(["two"]);
  },
);
