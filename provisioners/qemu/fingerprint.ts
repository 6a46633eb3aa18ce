import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { release } from "node:os";
import { requireTool } from "./tools.js";

/** Short enough for a folder's name. */
export const fingerprint = (...facts: unknown[]): string =>
  createHash("sha256").update(JSON.stringify(facts)).digest("hex").slice(0, 16);

/** Changes with QEMU's build, the kernel and the processor, each of which can change what boots or restores. */
export function hostFingerprint(): string {
  const { size, mtimeMs } = statSync(requireTool("qemu-system-x86_64"));
  const processor = /^model name.*/m.exec(readFileSync("/proc/cpuinfo", "utf8"))?.[0];
  return fingerprint(size, mtimeMs, release(), processor);
}
