import { execFile } from "node:child_process";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { MayflyError, messageOf } from "../../src/core/errors.js";
import { isAlive } from "../../src/core/process-id.js";
import { filesOf, launcherEnvironment, runcCommand } from "./launcher.js";
import { CLEANUP_TIMEOUT_MS } from "./limits.js";
import { inspectMachine, readIfPresent } from "./machine.js";

const POLL_MS = 2;

/** Waits for a launcher whose stdin has closed, finishes its work if it was killed, and checks that nothing is left. */
export async function removeSandbox(folder: string, id: string): Promise<void> {
  const files = filesOf(folder, id);
  const deadline = performance.now() + CLEANUP_TIMEOUT_MS;
  const waitUntilGone = async (what: string, isThere: () => boolean) => {
    while (isThere()) {
      if (performance.now() > deadline) throw new Error(`${what} is still there.`);
      await sleep(POLL_MS);
    }
  };
  try {
    const launcher = readIfPresent(files.launcherId);
    await waitUntilGone(`Its launcher (${launcher})`, () => isAlive(launcher));
    // runc removes this folder last, after the processes and the cgroup.
    if (existsSync(files.container)) await deleteContainer(files.runcRoot, id);
    await waitUntilGone("Its container", () => existsSync(files.container));
    await waitUntilGone("Its loop device", () => listLoopFiles().some((file) => file.startsWith(files.disk)));
    rmSync(folder, { recursive: true, force: true });
  } catch (error) {
    const message = `Could not remove the sandbox ${id}: ${messageOf(error)}`;
    throw new MayflyError("cleanup_failed", message, "Run `mayfly gc`.", { cause: error });
  }
}

async function deleteContainer(runcRoot: string, id: string): Promise<void> {
  const machine = inspectMachine();
  // Its state belongs to guest root, whom an ordinary user outranks only in these namespaces.
  const command = ["sh", "-c", `${runcCommand(machine, runcRoot)} delete --force "$0"`, id];
  await promisify(execFile)(machine.unshare, [...machine.outerNamespaces, ...command], { env: launcherEnvironment() });
}

const listLoopFiles = (): string[] =>
  (existsSync("/sys/block") ? readdirSync("/sys/block") : [])
    .filter((device) => device.startsWith("loop"))
    .map((device) => readIfPresent(`/sys/block/${device}/loop/backing_file`));
