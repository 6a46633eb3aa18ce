import { readFileSync } from "node:fs";

/** Names one process for ever: `PID-START-BOOT`. A pid alone is reused, also across reboots. Fit for a file name. */
export type ProcessId = string;

export function identifyProcess(pid: number = process.pid): ProcessId | undefined {
  let stat: string;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  } catch {
    return undefined;
  }
  // The program's name may hold spaces and brackets, so count fields from its end.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (fields[0] === "Z") return undefined;
  const boot = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").slice(0, 8);
  return `${pid}-${fields[19]}-${boot}`;
}

export function ownProcessId(): ProcessId {
  const id = identifyProcess();
  if (id === undefined) throw new Error("/proc is not mounted.");
  return id;
}

export const pidOf = (id: ProcessId): number => Number.parseInt(id, 10);

export const isAlive = (id: ProcessId): boolean => identifyProcess(pidOf(id)) === id;
