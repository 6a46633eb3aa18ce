import { startCollector } from "../test/support/collector.js";
import { makeProject } from "../test/support/project.js";
import { type Row, succeed } from "./measure.js";

const ROUNDS = 5;
const COLLECTORS = [
  ["answers", 200],
  ["never answers", "never"],
] as const;

export default async function measure(): Promise<Row[]> {
  const task = { agent: { run: "sleep 2; echo new > src/a.txt" } };
  const rows: Row[] = [];
  for (const [how, answer] of COLLECTORS) {
    await using collector = await startCollector();
    collector.answer = answer;
    await using plain = makeProject({ task });
    await using watched = makeProject({ task, config: { telemetry: { otlp: { endpoint: collector.endpoint } } } });
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      for (const [project, times] of [
        [watched, ours],
        [plain, theirs],
      ] as const) {
        const startedAt = performance.now();
        await succeed(project.mayfly("run"));
        times.push(performance.now() - startedAt);
      }
    }
    rows.push({
      work: `A run of two seconds, with a collector that ${how}`,
      unit: "ms",
      ours,
      beside: "No telemetry",
      theirs,
    });
  }
  return rows;
}
