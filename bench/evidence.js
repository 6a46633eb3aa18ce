import { appendFileSync, closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { measureNode } from "../test/evidence/peak-memory.js";
import { fileRead, signedRun } from "../test/evidence/signed-run.js";
import { MAYFLY } from "../test/support/project.js";
import { makeTempFolder } from "../test/support/repos.js";
import { PARSE_EACH_LINE } from "./measure.js";

const EVENTS = 1_000_000;
const ROUNDS = 2;

function timed(work) {
  const startedAt = performance.now();
  return { value: work(), ms: performance.now() - startedAt };
}

function appendEach(path) {
  const file = openSync(path, "a");
  for (let index = 0; index < EVENTS; index++) appendFileSync(file, `${JSON.stringify(fileRead(index))}\n`);
  closeSync(file);
}

export default async function measure() {
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    await using home = makeTempFolder();
    const write = timed(() => signedRun(home.path, { reads: EVENTS }));
    const { dir, key } = write.value;
    rounds.push({
      write,
      append: timed(() => appendEach(join(home.path, "plain.jsonl"))),
      verify: measureNode([MAYFLY, "verify", dir, `--key=${key.public.pem}`]),
      parse: measureNode(["-e", PARSE_EACH_LINE, join(dir, "journal.jsonl")]),
    });
  }
  const row = (work, ours, beside, theirs, unit) => {
    const figures = (name) => rounds.map((round) => round[name][unit.toLowerCase()]);
    return { work, ours: figures(ours), beside, theirs: figures(theirs), unit };
  };
  return [
    row("Journal and sign a million events", "write", "one append each, with no hashes", "append", "ms"),
    row("`mayfly verify`, a million events", "verify", "readline and `JSON.parse`", "parse", "ms"),
    { ...row("Its peak memory", "verify", "readline and `JSON.parse`", "parse", "MB"), reach: "under 200 MB" },
  ];
}
