import { MayflyError } from "../src/core/errors.js";
import type { Isolation } from "../src/core/events.js";
import type { Places } from "../src/core/places.js";
import type { ProvisionerChoice } from "../src/task/task-schema.js";
import type { Provisioner, ProvisionerName } from "./provisioner.js";
import { createQemuProvisioner, type QemuOptions } from "./qemu/index.js";
import { createRuncProvisioner } from "./runc/index.js";

export type Provisioners = Readonly<Record<Exclude<ProvisionerName, "docker" | "remote">, Provisioner>>;

export interface Selection {
  readonly provisioner: Provisioner;
  readonly isolation: Isolation;
  /** Why `auto` took this one, where it was not the strongest. */
  readonly explanation?: string;
}

export const createProvisioners = (places: Places, options: QemuOptions = {}): Provisioners => ({
  runc: createRuncProvisioner(places),
  qemu: createQemuProvisioner(places, options),
});

async function selectAutomatically({ runc, qemu }: Provisioners, signal: AbortSignal): Promise<Selection> {
  const [vm, container] = await Promise.all([qemu.probe(signal), runc.probe(signal)]);
  if (vm.available && vm.isolation === "vm") return { provisioner: qemu, isolation: "vm" };
  if (!container.available) {
    const { code, message, remedy } = container.obstacle;
    throw new MayflyError(
      code,
      message,
      vm.available ? `${remedy} Or use a slow, emulated VM: --provisioner qemu.` : remedy,
    );
  }
  const cause = vm.available ? "hardware virtualisation does not work here." : vm.obstacle.message;
  return { provisioner: runc, isolation: container.isolation, explanation: `auto took runc, not a VM: ${cause}` };
}

async function selectByName(provisioner: Provisioner, signal: AbortSignal): Promise<Selection> {
  const availability = await provisioner.probe(signal);
  if (!availability.available) throw availability.obstacle;
  return { provisioner, isolation: availability.isolation };
}

/** A named provisioner, or a demand for a VM, is met or refused: never weakened. */
export async function selectProvisioner(
  provisioners: Provisioners,
  wanted: { readonly choice: ProvisionerChoice; readonly vmRequiredBy: string | undefined },
  signal: AbortSignal,
): Promise<Selection> {
  const { choice, vmRequiredBy } = wanted;
  const refusal = (offer: string) =>
    new MayflyError(
      "above_ceiling",
      `${vmRequiredBy} requires a VM, but ${offer}.`,
      "Use qemu on a machine where KVM works; `mayfly doctor` says whether it does here.",
    );
  if (vmRequiredBy === undefined) {
    return choice === "auto" ? selectAutomatically(provisioners, signal) : selectByName(provisioners[choice], signal);
  }
  if (choice === "runc") throw refusal("runc makes a container");
  const selection = await selectByName(provisioners.qemu, signal);
  if (selection.isolation !== "vm") throw refusal("qemu can only emulate one here, which does not count");
  return selection;
}
