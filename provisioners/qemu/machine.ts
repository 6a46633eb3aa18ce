import type { SandboxLimits } from "../provisioner.js";
import { ROOT_PROCESSES, RUN_FOLDER_BYTES } from "../runc/limits.js";

export type Accelerator = "kvm" | "tcg";

/** A VM's hardware. A snapshot can be restored only into the same. */
export interface Machine {
  readonly accelerator: Accelerator;
  readonly limits: SandboxLimits;
}

/** QEMU gets all of its links and files as inherited descriptors, so it needs no path and the right to none. */
export const SOCKETS = ["monitor", "ssh", "control"] as const;
export const FILES = ["kernel", "initramfs", "rootDisk", "scratchDisk", "snapshot"] as const;
export type SocketName = (typeof SOCKETS)[number];
export type FileName = (typeof FILES)[number];

export const descriptorOf = (name: SocketName | FileName): number => 3 + [...SOCKETS, ...FILES].indexOf(name);
export const inheritedPath = (name: FileName): string => `/proc/self/fd/${descriptorOf(name)}`;

const MIB = 1024 * 1024;
/** The guest's kernel lives outside the limit, so that the limit is reached before the machine runs out. */
const ramMib = (memoryBytes: number) => Math.ceil((memoryBytes * 1.04) / MIB) + 160;

/** The x86-64-v2 that prebuilt programs expect, without the AVX that is slow to emulate. */
const EMULATED_CPU = "qemu64,-svm,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq";

const KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 oops=panic reboot=t ia32_emulation=0";

/** Unless it is told its timer's rate, an emulated kernel sometimes hangs while measuring it. */
export const emulatedTimerOptions = (timerKhz: number): string => `tsc_early_khz=${timerKhz} tsc=reliable`;

function boardArguments({ accelerator, limits }: Machine, kernelOptions: string): string[] {
  return [
    ["-nodefaults", "-no-user-config", "-no-reboot"],
    ["-display", "none"],
    ["-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"],
    ["-machine", "microvm,acpi=on,rtc=on,pcie=off,usb=off,mem-merge=off,dump-guest-core=off"],
    accelerator === "kvm" ? ["-accel", "kvm", "-cpu", "host,-vmx,-svm"] : ["-accel", "tcg", "-cpu", EMULATED_CPU],
    ["-smp", String(Math.ceil(limits.cpus))],
    ["-m", `${ramMib(limits.memoryBytes)}M`],
    ["-serial", "stdio"],
    ["-kernel", inheritedPath("kernel")],
    ["-initrd", inheritedPath("initramfs")],
    ["-append", `${KERNEL_OPTIONS} ${kernelOptions}`],
  ].flat();
}

export function probeArguments(accelerator: Accelerator): string[] {
  return boardArguments({ accelerator, limits: { cpus: 2, memoryBytes: 64 * MIB, diskBytes: 0, processes: 0 } }, "");
}

/** There is no network device and no shared folder. */
export function sandboxArguments(machine: Machine, timerOptions = ""): string[] {
  const settings = [
    `mayfly_memory_bytes=${machine.limits.memoryBytes}`,
    `mayfly_processes=${machine.limits.processes}`,
    `mayfly_root_processes=${ROOT_PROCESSES}`,
    `mayfly_run_bytes=${RUN_FOLDER_BYTES}`,
  ];
  const disk = (name: FileName, options: string) => [
    ["-drive", `id=${name},file=${inheritedPath(name)},file.locking=off,format=raw,if=none,${options}`],
    ["-device", `virtio-blk-device,drive=${name}`],
  ];
  return [
    boardArguments(machine, [timerOptions, ...settings].join(" ")),
    ...SOCKETS.map((name) => ["-chardev", `socket,id=${name},fd=${descriptorOf(name)}`]),
    ["-mon", "monitor,mode=control"],
    ...disk("rootDisk", "readonly=on"),
    ...disk("scratchDisk", "cache=unsafe,werror=report"),
    ["-device", "virtio-serial-device,max_ports=3"],
    ["-device", "virtserialport,chardev=ssh,nr=1"],
    ["-device", "virtserialport,chardev=control,nr=2"],
  ].flat();
}
