import type { Sandbox, SandboxSpec } from "../../provisioners/provisioner.js";
import { type MayflyError, messageOf } from "../base/errors.js";
import { together } from "../base/together.js";
import type { Image } from "../images/image.js";
import { isJailed, NO_JAIL } from "../jail/spawn.js";
import { GUEST_CA_FILE } from "../sandbox/layout.js";
import { findImage } from "./images.js";
import type { Launcher, Launching, LayerOptions, OpenSandbox } from "./launcher-types.js";
import type { Operator } from "./operator.js";
import type { RunRecord } from "./record.js";
import { type Connected, connectSandbox } from "./relay/guest.js";
import { joinObserver } from "./relay/observer.js";
import { type Relay, startRelay } from "./relay/process.js";

export type * from "./launcher-types.js";

/** Builds whatever is missing or too old. */
export async function prepareLauncher(run: RunRecord, operator: Operator, launching: Launching): Promise<Launcher> {
  const { provisioner, sandbox, budgets, tracing, grants } = launching;
  const { limits } = sandbox;
  const progress = (message: string) => run.progress(message);
  const warn = (sentence: string) => run.warn(sentence);
  const image = await findImage(operator, provisioner, sandbox, { progress, warn, signal: run.signal });
  await provisioner.prepare({ image, limits }, progress, run.signal);
  return {
    run,
    provisioner,
    settings: [operator.places, operator.config.provisioners[provisioner.name]],
    image,
    limits,
    traffic: budgets.traffic,
    loadMeter: budgets.loadMeter,
    ...{ tracing, grants },
    isJailed: isJailed(operator.config),
    wantsKernelObserver: operator.config.observer === "auto" && Object.values(tracing.phases).includes(true),
    cache: operator.places.cache,
    upstream: operator.config.upstream,
    opened: [],
  };
}

export type Maker = Pick<Launcher, "provisioner" | "isJailed" | "wantsKernelObserver" | "cache">;

/** This and `logIn` need nothing of a run. It leaves nothing behind when it rejects. Otherwise the caller must end both. */
export async function createWithRelay(maker: Maker, spec: SandboxSpec, signal: AbortSignal) {
  const relay = startRelay(maker.isJailed, maker.cache);
  try {
    const wantsKernelObserver = maker.wantsKernelObserver && !spec.makesLayer;
    const ways = { socket: relay.sidePipe, handover: relay.handoverPipe, wantsKernelObserver };
    return { relay, sandbox: await maker.provisioner.create({ ...spec, ...ways }, signal) };
  } catch (error) {
    await relay[Symbol.asyncDispose]();
    throw error;
  }
}

export async function logIn(relay: Relay, sandbox: Sandbox, image: Image, signal: AbortSignal): Promise<Connected> {
  const { certificatePem, guest: bare } = await connectSandbox(relay, sandbox.channel, image, signal);
  const guest = image.env ? (await import("../images/environment.js")).withImage(bare, image) : bare;
  await sandbox.attach(guest, signal);
  await guest.writeFiles([{ path: GUEST_CA_FILE, content: certificatePem }], signal);
  return { relay, guest, certificatePem };
}

export async function openSandbox(
  launcher: Launcher,
  purpose: string,
  { layer, makesLayer }: LayerOptions = {},
): Promise<OpenSandbox> {
  const { run, provisioner, image, limits } = launcher;
  const { signal } = run;
  const id = run.nameSandbox(purpose);
  const scope = { phase: "controller", sandboxId: id } as const;
  const record: SandboxSpec["record"] = (event) => run.record(event, scope);
  // A run can do without a new layer.
  const stop = makesLayer ? undefined : (reason: MayflyError) => run.stop(reason);
  const spec = { id, image, limits, record, stop, layer: layer?.folder, makesLayer };
  const taken = makesLayer ? undefined : await run.spares?.takeSandbox(launcher, purpose, spec);
  const { relay, sandbox } = taken ?? (await createWithRelay(launcher, spec, signal));
  let knownKills = 0;
  const takeMemoryKills = async () => {
    const kills = Math.max(0, (await sandbox.countMemoryKills()) - knownKills);
    knownKills += kills;
    return kills;
  };
  launcher.opened.push({ purpose, takeMemoryKills });

  const leaked = async (cause: unknown) => {
    run.record({ type: "sandbox.leaked", error: messageOf(cause) }, scope);
    throw (await import("./sandbox-failures.js")).mayStillExist(taken?.spare.id ?? id, cause);
  };
  const destroy = () => sandbox.destroy().then(() => run.record({ type: "sandbox.destroyed" }, scope), leaked);
  const close = async () => void (await together(relay[Symbol.asyncDispose](), destroy()));
  try {
    const { isolation } = sandbox;
    const unenforced = [...sandbox.unenforced, ...(launcher.isJailed ? [] : [NO_JAIL])];
    const made = { provisioner: provisioner.name, isolation, image: image.digest, tools: image.tools?.slice() };
    const from = layer && { layer: { commit: layer.commit, madeBy: layer.madeBy } };
    run.record({ type: "sandbox.created", ...made, ...from, ...(taken && { spare: taken.spare }), unenforced }, scope);
    const connected = taken?.connected ?? (await logIn(relay, sandbox, image, signal));
    return {
      id,
      launcher,
      ...connected,
      observer: joinObserver(relay, sandbox),
      takeMemoryKills,
      [Symbol.asyncDispose]: close,
    };
  } catch (error) {
    await close();
    throw (await import("./sandbox-failures.js")).withDiagnostics(error, sandbox);
  }
}
