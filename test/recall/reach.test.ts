import { expect, test } from "vitest";
import { coversReach, reachOf } from "../../src/recall/reach.js";

const web = (host: string, more = {}) => ({ host, protocol: "https", port: 443, origin: `${Math.random()}`, ...more });
const secret = (name: string, host: string) => ({ name, hosts: [host], header: "authorization" });
const allowing = (...agent: object[]) => ({ network: { agent } });
const grantWith = ({ network, files, ...rest }: Record<string, any>) => ({
  network: { setup: [], agent: [], gate: [], providerTools: [], deny: [], ...network },
  files: { read: [], hide: [], ...files },
  secrets: [],
  sandbox: { image: "base" },
  ...rest,
});
const sees = (asker: object, earlier: object, live: unknown[] = []) =>
  coversReach(reachOf(grantWith(asker))!, reachOf(grantWith(earlier), live)!, []);
const wiki = allowing(web("wiki.test"));

test.for<[string, object, object]>([
  ["a file that the other hides", {}, { files: { hide: ["plans/q3.md"] } }],
  [
    "a name that the other hides at any depth",
    { files: { hide: ["./plans"] } },
    { files: { hide: ["./plans", "plans"] } },
  ],
  ["the rest of a hidden folder", { files: { hide: ["a/b/c"] } }, { files: { hide: ["a/b"] } }],
  ["files outside the other's list", { files: { read: [["src/**"]] } }, { files: { read: [["src/a/**"]] } }],
  ["all files", {}, { files: { read: [["src/**"]] } }],
  ["a file that is hidden by default", { files: { unhide: [".env"] } }, {}],
  ["a host", wiki, {}],
  ["a host in its set-up", { network: { setup: [web("wiki.test")] } }, {}],
  ["a host as its planner", { planner: { network: [web("wiki.test")], secrets: [], image: "base" } }, {}],
  ["more hosts", allowing(web("*.wiki.test")), allowing(web("a.wiki.test"))],
  ["more paths", wiki, allowing(web("wiki.test", { paths: ["/open"] }))],
  ["what a key that is not known here withholds", wiki, allowing(web("wiki.test", { future: ["x"] }))],
  [
    "a host that the other denies",
    allowing(web("*.x.test")),
    { network: { agent: [web("*.x.test")], deny: ["hr.x.test"] } },
  ],
  ["a host with a secret", { ...wiki, secrets: [secret("WIKI", "wiki.test")] }, wiki],
  ["the whole of a model's host", allowing(web("api.openai.com")), {}],
  ["the provider's search", { network: { providerTools: ["web_search"] } }, {}],
  ["an image", { sandbox: { image: "with-customers" } }, {}],
])("a run that could read %s is kept from one that cannot, and not the other way round", ([, wide, narrow]) => {
  expect([sees(narrow, wide), sees(wide, narrow), sees(wide, wide), sees(narrow, narrow)]).toEqual([
    false,
    true,
    true,
    true,
  ]);
});

test("a host that was granted to a live run counts", () => {
  expect([sees({}, {}, [web("wiki.test")]), sees(wiki, {}, [web("wiki.test")])]).toEqual([false, true]);
});

test("calling a model is no reading, unless its key opens another host", () => {
  const call = web("api.anthropic.com", { methods: ["POST"], paths: ["/v1/messages"] });
  expect(sees({}, { ...allowing(call), secrets: [secret("KEY", "api.anthropic.com")] })).toBe(true);
  const key = { name: "KEY", hosts: ["api.anthropic.com", "wiki.test"] };
  expect(sees(wiki, { ...allowing(call, web("wiki.test")), secrets: [key] })).toBe(false);
});

test("a grant that cannot be read has no reach", () => {
  expect([reachOf({ files: {} }), reachOf(undefined), reachOf(grantWith({}), [undefined])]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
