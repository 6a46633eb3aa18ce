import type { Duplex } from "node:stream";
import { MAX_CONTROL_LINE_CHARS } from "./limits.js";

export interface GuestStatus {
  readonly clockMs: number;
  readonly memoryKills: number;
}

/** The controller's end of the control port. images/vm/supervisor.pl lists the commands. */
export interface Control {
  /** The status that a guest sends when it has booted. Rejects like `ask`. */
  greeting(): Promise<GuestStatus>;
  /** Rejects once the VM has ended, or has said anything but a status. */
  ask(command: string): Promise<GuestStatus>;
  /** Includes the status that a guest sends unasked as it powers off. */
  latest(): GuestStatus | undefined;
}

export function openControl(port: Duplex): Control {
  const waiting: { resolve(status: GuestStatus): void; reject(error: Error): void }[] = [];
  const closed = () => new Error("The VM closed its control port.");
  let latest: GuestStatus | undefined;
  let partial = "";

  port.setEncoding("latin1").on("data", (text: string) => {
    const lines = (partial + text).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines) {
      const match = /^(\d{1,15}) (\d{1,15})$/.exec(line);
      if (!match) return void port.destroy();
      latest = { clockMs: Number(match[1]), memoryKills: Number(match[2]) };
      waiting.shift()?.resolve(latest);
    }
    if (partial.length > MAX_CONTROL_LINE_CHARS) port.destroy();
  });
  port.on("close", () => {
    for (const { reject } of waiting.splice(0)) reject(closed());
  });

  const nextStatus = () =>
    new Promise<GuestStatus>((resolve, reject) => {
      if (port.destroyed) reject(closed());
      else waiting.push({ resolve, reject });
    });
  return {
    latest: () => latest,
    greeting: async () => latest ?? nextStatus(),
    ask(command) {
      port.write(`${command}\n`);
      return nextStatus();
    },
  };
}
