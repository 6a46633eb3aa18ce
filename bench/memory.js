import { Readable } from "node:stream";
import { MAYFLY, start } from "../test/support/project.js";
import { makeServedProject } from "../test/support/served-project.js";
import { PEAK_FLAGS, peakMegabytes, succeed } from "./measure.js";

const MEGABYTE = Buffer.alloc(1e6, "x");

async function peakOf(agent) {
  await using project = await makeServedProject({
    task: {
      agent: { run: `${agent} && echo new > src/a.txt` },
      secrets: ["API_KEY"],
      network: { allow: ["api.example.com"] },
    },
    handler: (_, response) => Readable.from(Array(1000).fill(MEGABYTE)).pipe(response),
  });
  const command = [process.execPath, ...PEAK_FLAGS, MAYFLY, "run"];
  return peakMegabytes(await succeed(start(command, { cwd: project.repo.root, env: project.env }).ended));
}

export default async function measure() {
  const quiet = { beside: "a quiet agent", theirs: [await peakOf("true")], unit: "MB", reach: "under 200 MB" };
  const printing = await peakOf("yes | head -c 500M; head -c 500M /dev/zero");
  const downloading = await peakOf(
    'curl -fsS -o /dev/null -H "Authorization: Bearer $API_KEY" https://api.example.com/',
  );
  return [
    { work: "Controller's peak memory, agent prints 1 GB", ours: [printing], ...quiet },
    { work: "Controller's peak memory, agent downloads 1 GB with a secret", ours: [downloading], ...quiet },
  ];
}
