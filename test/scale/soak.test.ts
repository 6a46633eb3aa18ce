import { getEventListeners } from "node:events";
import { mkdirSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test, vi } from "vitest";
import { runTask } from "../../src/index.js";
import { FULL, makeProject, processesNaming } from "../support/project.js";
import { testCache } from "../support/sandboxes.js";

const IN_A_ROW = Number(process.env.MAYFLY_TEST_IN_A_ROW ?? 500);
/** Modules are loaded late, and code is compiled as it grows hot. */
const WARM_UP_RUNS = Math.max(3, Math.floor(IN_A_ROW / 5));
/** Late compiling takes the first. A run that stayed in memory would take more than the second. */
const HEAP_SLACK_BYTES = 8e6;
const HEAP_BYTES_PER_RUN = 10e3;
const SETTLING = { timeout: 30_000 };

const orNone = <Value>(read: () => Value[]): Value[] => {
  try {
    return read();
  } catch {
    return [];
  }
};

const descriptors = () =>
  readdirSync("/proc/self/fd")
    .flatMap((fd) => orNone(() => [readlinkSync(`/proc/self/fd/${fd}`).replace(/\[\d+\]/, "")]))
    .sort();

/** Zombies too. */
const children = () =>
  readdirSync("/proc")
    .filter((pid) => /^\d+$/.test(pid))
    .flatMap((pid) => orNone(() => [readFileSync(`/proc/${pid}/stat`, "utf8")]))
    .filter((stat) => stat.slice(stat.lastIndexOf(")") + 2).split(" ")[1] === String(process.pid));

const controlGroups = (folder = "/sys/fs/cgroup"): string[] =>
  orNone(() => readdirSync(folder, { withFileTypes: true }))
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => [join(folder, name), ...controlGroups(join(folder, name))]);

const filesIn = (folder: string) => (readdirSync(folder, { recursive: true }) as string[]).sort();

function heapBytes(): number {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

test.runIf(FULL)(
  "500 runs in a row, in one process, leave no process, mount, descriptor or file behind",
  { timeout: 60 * 60_000 },
  async () => {
    await using project = makeProject();
    const { home, config, repo } = project;
    const temp = join(project.folder, "temp");
    mkdirSync(temp);
    vi.stubEnv("TMPDIR", temp);
    onTestFinished(() => void vi.unstubAllEnvs());
    // A descriptor that only the garbage collector closes is a leak too, and Node warns of it.
    const warnings: string[] = [];
    const onWarning = ({ message }: Error) => warnings.push(message);
    process.on("warning", onWarning);
    onTestFinished(() => void process.off("warning", onWarning));
    const { signal } = new AbortController();
    const ids: string[] = [];
    const runSome = async (count: number) => {
      for (let done = 0; done < count; done++) {
        const result = await runTask({ task: repo.root, home, cache: testCache, config, signal });
        expect(result.reason, result.message).toBe("published");
        ids.push(result.id);
      }
    };
    const holdings = () => ({
      descriptors: descriptors(),
      children: children(),
      listeners: [
        getEventListeners(signal, "abort").length,
        ...["exit", "SIGINT"].map((name) => process.listenerCount(name)),
      ],
      home: filesIn(home).filter((path) => !path.startsWith("runs/")),
      temp: filesIn(temp),
    });
    await runSome(WARM_UP_RUNS);
    await expect.poll(children, SETTLING).toEqual([]);
    const before = holdings();
    const heapBefore = heapBytes();

    await runSome(IN_A_ROW - WARM_UP_RUNS);

    await expect.poll(holdings, SETTLING).toEqual(before);
    expect(heapBytes() - heapBefore).toBeLessThan(HEAP_SLACK_BYTES + IN_A_ROW * HEAP_BYTES_PER_RUN);
    const outside = [...controlGroups(), ...readFileSync("/proc/self/mountinfo", "utf8").split("\n")];
    expect(outside.filter((line) => [project.folder, ...ids].some((ours) => line.includes(ours)))).toEqual([]);
    expect([project.folder, ...ids].flatMap((ours) => processesNaming(ours))).toEqual([]);
    const left = new Set(ids.flatMap((id) => readdirSync(join(home, "runs", id))));
    expect([...left].filter((name) => name === "scratch" || name.startsWith("."))).toEqual([]);
    expect(filesIn(join(repo.root, ".git")).filter((path) => /tmp_|\.lock$|\.keep$/.test(path))).toEqual([]);
    expect(project.branches()).toHaveLength(IN_A_ROW + 1);
    expect(warnings).toEqual([]);
  },
);
