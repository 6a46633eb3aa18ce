import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import * as z from "zod";

const messageSchema = z.object({
  event: z.string().optional(),
  data: z.object({ status: z.string().optional() }).optional(),
  error: z.object({ desc: z.string() }).optional(),
});
type QmpEvent = z.infer<typeof messageSchema>;

export interface QmpCommand {
  readonly execute: string;
  readonly arguments?: object;
}

/** Sends commands to a new monitor, and waits for an event. The monitor is then closed: a running VM has none. */
export async function commandUntil(
  monitor: Duplex,
  commands: readonly QmpCommand[],
  isAwaited: (event: QmpEvent) => boolean,
): Promise<void> {
  for (const command of [{ execute: "qmp_capabilities" }, ...commands]) monitor.write(`${JSON.stringify(command)}\n`);
  try {
    for await (const line of createInterface({ input: monitor })) {
      const message = messageSchema.parse(JSON.parse(line));
      if (message.error) throw new Error(`QEMU refused a command: ${message.error.desc}`);
      if (message.data?.status === "failed") throw new Error(`QEMU reported a failed ${message.event}.`);
      if (isAwaited(message)) return;
    }
    throw new Error("QEMU closed its monitor.");
  } finally {
    monitor.destroy();
  }
}
