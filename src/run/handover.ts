import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MayflyError } from "../core/errors.js";
import { AGENT_HOME, type Guest } from "../core/guest.js";
import { sha256 } from "../evidence/journal-format.js";
import type { RunRecord } from "./record.js";

export const MAX_HANDOVER_BYTES = 64 * 1024;
/** A process that swaps the file for a pipe cannot exist by then, but the wait is bounded even so. */
const READ_TIMEOUT_MS = 60_000;

/** Texts that pass from one sandbox to a later one. All are untrusted. */
export type HandoverName = "plan" | "notes" | "feedback" | "verdict";

export const guestPathOf = (name: HandoverName): string => `${AGENT_HOME}/mayfly-${name}.txt`;

/** Read as the agent's user, so that a symlink leads to nothing that it could not read itself. */
export async function readFromGuest(guest: Guest, name: HandoverName, signal: AbortSignal): Promise<Buffer> {
  const path = guestPathOf(name);
  const script = `[ ! -f ${path} ] || head -c ${MAX_HANDOVER_BYTES + 1} ${path}`;
  const deadline = AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
  return (await guest.runScript(script, { user: "agent", signal: deadline })).stdout;
}

/** Replaces whatever set-up left at that path. */
export async function writeToGuest(guest: Guest, name: HandoverName, text: string, signal: AbortSignal): Promise<void> {
  const path = guestPathOf(name);
  const script = `chmod u+rwx ${AGENT_HOME} && rm -rf ${path} && cat >${path}`;
  const { exitCode, stderr } = await guest.runScript(script, { user: "agent", stdin: Buffer.from(text), signal });
  if (exitCode === 0) return;
  throw new MayflyError("sandbox_failed", `Could not write ${path}: ${stderr}`, "Raise sandbox.disk.");
}

/** Named by content, so that no later text overwrites one that a checkpoint names. */
const storedPath = ({ folder }: RunRecord, name: HandoverName, hash: string) =>
  join(folder.dir, "handover", `${name}-${hash.slice(0, 16)}.txt`);

export function keep(run: RunRecord, name: HandoverName, bytes: Buffer | string): void {
  const whole = Buffer.from(bytes);
  if (whole.length > MAX_HANDOVER_BYTES)
    run.warn(`Only the first ${MAX_HANDOVER_BYTES / 1024} KiB of the ${name} were kept.`);
  const content = whole.subarray(0, MAX_HANDOVER_BYTES);
  const hash = sha256(content);
  if (run.position.handover[name] === hash) return;
  mkdirSync(join(run.folder.dir, "handover"), { recursive: true, mode: 0o700 });
  writeFileSync(storedPath(run, name, hash), content, { mode: 0o600 });
  run.position.handover[name] = hash;
  run.record({ type: "run.handover", name, sha256: hash });
}

/** The text that was last kept under this name, or nothing. */
export function recall(run: RunRecord, name: HandoverName): string {
  const hash = run.position.handover[name];
  if (hash === undefined) return "";
  const path = storedPath(run, name, hash);
  const content = readFileSync(path);
  if (sha256(content) === hash) return content.toString();
  throw new MayflyError("record_changed", `${path} was changed since the run wrote it.`, "Start a new run.");
}
