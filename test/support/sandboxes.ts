import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Writable } from "node:stream";
import type { Provisioner, ProvisionerName, SandboxLimits } from "../../provisioners/provisioner.js";
import { createQemuProvisioner } from "../../provisioners/qemu/index.js";
import { createRuncProvisioner } from "../../provisioners/runc/index.js";
import type { Guest, StepOptions } from "../../src/core/guest.js";
import type { Places } from "../../src/core/places.js";
import { ensureImage } from "../../src/image/store.js";
import { connectGuest } from "../../src/sandbox/session.js";

export const MIB = 1024 * 1024;
export const never = new AbortController().signal;
setMaxListeners(0, never);

/** Shared by all tests and kept between runs, so that the image is built once. */
export const testCache = process.env.MAYFLY_TEST_CACHE || join(tmpdir(), `mayfly-test-cache-${process.getuid!()}`);

export const testLimits: SandboxLimits = { cpus: 2, memoryBytes: 512 * MIB, diskBytes: 1024 * MIB, processes: 512 };

export const testImage = () =>
  ensureImage({ cache: testCache, name: "base", maxAgeMs: 14 * 86_400_000, progress: () => {}, signal: never });

export async function createTestProvisioner(name: ProvisionerName, home: string): Promise<Provisioner> {
  const places: Places = { home, cache: testCache, config: join(home, "config.yaml") };
  return name === "runc" ? createRuncProvisioner(places) : createQemuProvisioner(places);
}

/** Why this machine cannot run a provisioner, for a skip. In CI that is a failure instead. */
export async function whyUnavailable(name: ProvisionerName): Promise<string | undefined> {
  const availability = await (await createTestProvisioner(name, tmpdir())).probe(never);
  if (availability.available) return undefined;
  if (process.env.CI === "true") throw availability.obstacle;
  return availability.obstacle.message;
}

export interface TestSandboxOptions {
  readonly limits?: Partial<SandboxLimits>;
  /** The default is a temporary folder, removed with the sandbox. */
  readonly home?: string;
}

export async function openTestSandbox(name: ProvisionerName, options: TestSandboxOptions = {}) {
  const image = await testImage();
  const home = options.home ?? (await mkdtemp(join(tmpdir(), "mayfly-sandbox-")));
  const provisioner = await createTestProvisioner(name, home);
  const spec = { id: `test-${randomUUID().slice(0, 8)}`, image, limits: { ...testLimits, ...options.limits } };
  await provisioner.prepare(spec, () => {}, never);
  const sandbox = await provisioner.create(spec, never);
  const dispose = async () => {
    await sandbox.destroy();
    if (options.home === undefined) await rm(home, { recursive: true, force: true });
  };
  try {
    const guest = await connectGuest(sandbox.channel, { loginKey: await readFile(image.loginKeyFile), signal: never });
    await sandbox.attach(guest, never);
    return { guest, sandbox, provisioner, home, id: spec.id, [Symbol.asyncDispose]: dispose };
  } catch (error) {
    await dispose();
    throw new Error(`${error}\n${sandbox.diagnostics()}`, { cause: error });
  }
}

export type TestSandbox = Awaited<ReturnType<typeof openTestSandbox>>;

/** A stream that keeps what is written to it. */
export function textSink() {
  const chunks: Buffer[] = [];
  const sink = new Writable({
    write(chunk, _encoding, done) {
      chunks.push(chunk);
      sink.emit("text");
      done();
    },
  });
  return Object.assign(sink, { text: () => Buffer.concat(chunks).toString() });
}

/** Runs steps as the agent. `exitCode` is the last one's, and `output` has stdout and stderr. */
export async function runAsAgent(guest: Guest, commands: string | string[], options: Partial<StepOptions> = {}) {
  const stdout = textSink();
  const steps = await guest.runSteps([commands].flat(), { env: {}, echo: false, signal: never, stdout, ...options });
  return { steps, exitCode: steps.at(-1)?.exitCode, output: stdout.text() };
}
