// A run loads the rest of this folder only when a person has something to say to it, or may be asked.
import { existsSync } from "node:fs";
import { ordersPath } from "../../journal/store.js";
import type { Plan } from "../plan.js";
import type { RunRecord } from "../record.js";
import type { LiveGrants, OpenPhase, PhaseStart } from "./live.js";

const POLL_MS = 100;

export function watchForGrants(run: RunRecord, plan: Plan) {
  const phases = new Set<OpenPhase>();
  let live: Promise<LiveGrants> | undefined;
  const load = () => (live ??= import("./live.js").then(({ LiveGrants }) => new LiveGrants(run, plan, phases)));
  const look = async () => existsSync(ordersPath(run.folder.dir)) && (await load()).takeOrders();
  const poll = setInterval(() => look().catch((error: unknown) => run.stop(error)), POLL_MS).unref();
  return {
    widens: async (key: string) => (await live)?.widens(key) ?? false,
    /** Call `onOpen` once the phase's gateway is open, and dispose of it once that has closed. */
    async join(start: PhaseStart) {
      const phase: OpenPhase = { ...start, closers: [] };
      const { allow, imposed = [] } = start.policy;
      const mayAsk = run.listeners.onQuestion || [...allow, ...imposed].some(({ ask }) => ask);
      return {
        asker: mayAsk ? (await load()).askerFor(phase) : undefined,
        onOpen: async () => phases.add(phase) && (await live)?.widen(phase),
        [Symbol.asyncDispose]: async () => void (phases.delete(phase) && (await (await live)?.leave(phase))),
      };
    },
    async [Symbol.asyncDispose]() {
      clearInterval(poll);
      await (await live)?.close();
    },
  };
}
export type GrantWatch = ReturnType<typeof watchForGrants>;
