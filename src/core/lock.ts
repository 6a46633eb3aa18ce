import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, open } from "node:fs/promises";
import { dirname } from "node:path";
import { MayflyError } from "./errors.js";
import { requireProgram } from "./programs.js";

const BUSY_EXIT_CODE = 75;

export interface LockOptions {
  readonly signal: AbortSignal;
  /** Called once, if someone else holds the lock. */
  readonly onWait?: () => void;
}

/**
 * Waits for an exclusive lock, among processes and within this one. The kernel holds it for our open file, so it ends
 * with its holder, however that dies. The file stays, and must not be removed while in use.
 */
export async function acquireLock(path: string, { signal, onWait }: LockOptions): Promise<AsyncDisposable> {
  const program = requireProgram("flock", "util-linux");
  await mkdir(dirname(path), { recursive: true });
  const file = await open(path, "a", 0o600);
  const flock = async (...flags: string[]): Promise<unknown> => {
    signal.throwIfAborted();
    // Detached, so that a terminal's Ctrl-C arrives as our signal rather than as a failure to lock.
    const child = spawn(program, [...flags, "0"], { stdio: [file.fd, "ignore", "ignore"], detached: true, signal });
    return (await once(child, "exit"))[0];
  };
  try {
    let exitCode = await flock("--nonblock", `--conflict-exit-code=${BUSY_EXIT_CODE}`);
    if (exitCode === BUSY_EXIT_CODE) {
      onWait?.();
      exitCode = await flock();
    }
    if (exitCode !== 0) {
      throw new MayflyError("internal", `Could not lock ${path}.`, "Keep that folder on a file system with locks.");
    }
    return { [Symbol.asyncDispose]: () => file.close() };
  } catch (error) {
    await file.close();
    signal.throwIfAborted();
    throw error;
  }
}
