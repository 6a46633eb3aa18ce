import { spawnSync } from "node:child_process";

// Not `maxRSS`, which a child inherits from the process that forked it.
const REPORT_PEAK = `import { readFileSync } from "node:fs";
  process.on("exit", () => console.error(readFileSync("/proc/self/status", "utf8")));`;

/** Runs Node with these words, which must succeed. */
export function measureNode(words: string[]) {
  const startedAt = performance.now();
  const preload = `--import=data:text/javascript,${encodeURIComponent(REPORT_PEAK)}`;
  const { status, stdout, stderr } = spawnSync(process.execPath, [preload, ...words], { encoding: "utf8" });
  if (status !== 0) throw new Error(`Exit ${status}:\n${stdout}${stderr}`);
  const peakKib = Number(/^VmHWM:\s+(\d+)/m.exec(stderr)?.[1]);
  return { stdout, ms: performance.now() - startedAt, mb: (peakKib * 1024) / 1e6 };
}
