import { expect, test } from "vitest";
import { API, REAL, rule, startGateway, VERSIONS } from "../gateway/harness.js";

const OTHER = "other.example.com";

async function start() {
  const site = await startGateway({
    allow: [rule(API), rule(API, { protocol: "http" }), rule(OTHER)],
    secrets: [{ name: "MAPS_KEY", value: REAL, hosts: [API], query: "appid" }],
    handler: ({ url }, response) =>
      response.writeHead(200, { location: `https://${API}${url}` }).end(`You asked for ${url}`),
  });
  return { ...site, key: site.broker.placeholders.MAPS_KEY! };
}

test.for(VERSIONS)(
  "with %s, the host gets the key in its parameter, and neither the reply nor the journal has it",
  async (version) => {
    const site = await start();
    const { body } = await site.curl(version, "-i", `https://${API}/geocode?q=a%20b&appid=${site.key}&z`);
    const [{ url }] = site.upstream.requests as any;
    expect(url).toBe(`/geocode?q=a%20b&appid=${encodeURIComponent(REAL)}&z`);
    expect(body).toContain("You asked for /geocode?q=a%20b&appid=");
    await site.journalled();
    expect(site.ofType("secret.used")).toMatchObject([{ name: "MAPS_KEY", host: API }]);
    expect(body + JSON.stringify(site.events)).not.toContain("Qx7Zr2");
  },
);

test("the key goes nowhere else", async () => {
  const { key, ...site } = await start();
  const urls = [`?q=${key}`, `?q=x;appid=${key}`, `?q=x%26appid=${key}`, `?APPID=${key}`, `appid=${key}`];
  for (const url of urls) await site.curl(`https://${API}/${url}`);
  await site.curl(`http://${API}/?appid=${key}`);
  await site.curl(`https://${OTHER}/?appid=${key}`);
  await site.curl("-H", `authorization: Bearer ${key}`, `https://${API}/`);
  expect(site.upstream.requests).toHaveLength(urls.length + 3);
  expect(JSON.stringify(site.upstream.requests)).not.toContain("Qx7Zr2");
  expect(site.ofType("secret.used")).toEqual([]);
});

test("somebody else's key is refused, however its parameter is spelt", async () => {
  const { key, ...site } = await start();
  for (const query of [
    "appid=theirs",
    `appid=${key}&appid=theirs`,
    "App_Id=theirs",
    "%61ppid[]=theirs",
    "q=1;appid=theirs",
  ]) {
    const refused = await site.curl("-g", `https://${API}/?${query}`);
    expect(refused, query).toMatchObject({
      status: 403,
      body: expect.stringContaining("takes only $MAPS_KEY in ?appid="),
    });
  }
  expect((await site.curl(`https://${API}/?appid=${key}`)).status).toBe(200);
});
