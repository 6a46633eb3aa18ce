import * as z from "zod";
import type { Sandbox } from "../../../provisioners/provisioner.js";
import { lend } from "../../jail/loans.js";
import type { Observer } from "../../sandbox/guest.js";
import type { Relay } from "./process.js";

/** Passes the kernel's records to the relay unread, if the sandbox has them. Says what will observe its phases. */
export async function joinObserver(relay: Relay, sandbox: Sandbox): Promise<Observer> {
  const records = await sandbox.observer?.();
  if (records === undefined) return "strace";
  // It fails only as the relay ends, which every other call shows.
  relay.callUnvetted("useKernelObserver", z.undefined(), lend("both", records)).catch(() => {});
  return "kernel";
}
