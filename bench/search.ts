import { RunListing, type RunQuery } from "../src/reports/listing/index.js";
import { type StoredRun, storeRun, usualRun } from "../test/evidence/listing/stored-runs.js";
import { makeProject } from "../test/support/project.js";
import { interleave, type Row, succeed } from "./measure.js";

const RUNS = Number(process.env.BENCH_RUNS ?? 100_000);
const ROUNDS = 7;

/** Each touches 10 of 10,000 files, one of 1,000 hosts, one that all do, and one of 2,000 packages. */
function runOf(serial: number): StoredRun {
  const usual = usualRun(serial, Date.now() - (RUNS - serial) * 60_000);
  const event = (type: string, more: object) => ({ type, phase: "agent", verdict: "allow", ...more });
  const name = `lib${serial % 2000}`;
  const fileOf = (at: number) => `/workspace/src/part${at}/file${(serial * 7 + at) % 1000}.ts`;
  const events = [
    event("net.http", { host: `h${serial % 1000}.example.com`, urlPath: "/" }),
    event("net.http", { host: "registry.npmjs.org", urlPath: `/${name}/-/${name}-1.0.0.tgz` }),
    ...Array.from({ length: 10 }, (_, at) => event("file.read", { path: fileOf(at) })),
  ];
  const facts = { ...usual.facts, repository: `https://example.com/acme/r${serial % 40}.git` };
  return { ...usual, facts, events, isBare: true };
}

const mayView = (repository: unknown) => /r\d\.git$/.test(`${repository}`);
const QUERIES: Record<string, RunQuery> = {
  "Listing the newest 50": {},
  "Listing by state, as one who may view a quarter": { states: ["failed"], mayView },
  "Searching for a host that few reached": { host: "h7.example.com" },
  "Searching for a host that all reached": { host: "registry.npmjs.org" },
  "Searching for a file": { file: "file7.ts" },
  "Searching for a package": { package: "lib7@1.0.0" },
  "Searching for anything by one word": { text: "h7.example" },
};

export default async function measure(): Promise<Row[]> {
  await using project = makeProject();
  for (let serial = 0; serial < RUNS; serial++) storeRun(project.home, runOf(serial));
  const listing = new RunListing(project.home);
  const ask = (query: RunQuery) => async () => {
    const { total } = await listing.list({ ...query, limit: 50 });
    if (total === 0) throw new Error(`${JSON.stringify(query)} found nothing.`);
  };
  const builds = [];
  for (const query of [{}, { host: "h7.example.com" }]) {
    const startedAt = performance.now();
    await ask(query)();
    builds.push((performance.now() - startedAt) / 1000);
  }
  const asked = await interleave(
    ROUNDS,
    Object.fromEntries(Object.entries(QUERIES).map(([work, query]) => [work, ask(query)])),
  );
  const mayfly =
    (...words: string[]) =>
    () =>
      succeed(project.launch(words).ended);
  const others = await interleave(ROUNDS, {
    "Searching just after a new run"() {
      storeRun(project.home, runOf(RUNS));
      return ask({ host: "h7.example.com" })();
    },
    "`mayfly ls -n 50`": mayfly("ls", "-n", "50"),
    "`mayfly audit --all --package`": mayfly("audit", "--all", "--package", "lib7"),
  });
  const of = `${RUNS.toLocaleString("en")} runs`;
  return [
    ...Object.entries({ ...asked, ...others }).map(([work, ours]) => ({
      work: `${work}, ${of}`,
      ours,
      unit: "ms",
      reach: "under 200 ms",
    })),
    { work: `Building the listing's index, ${of}`, ours: builds.slice(0, 1), unit: "s" },
    { work: `Building the search's index, ${of}`, ours: builds.slice(1), unit: "s" },
  ];
}
