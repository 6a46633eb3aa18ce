import * as z from "zod";
import { tallyDenial, tallyReach } from "./denials.js";
import type { EventBody, StoredEvent } from "./journal-format.js";
import { factsSchema, type RunFacts } from "./result.js";

const spendSchema = z.object({ tokens: z.number(), usd: z.number() });

/** What was true of a run when its controller died: its last written facts, and the events that came after them. */
export class Recovery {
  readonly openSandboxes = new Set<string>();
  /** From the name of each cloud VM that may exist to its driver. */
  readonly openMachines = new Map<string, string>();
  #facts: RunFacts;
  #factsAt = "";
  #lastAt = "";

  constructor(lastKnown: RunFacts) {
    this.#facts = lastKnown;
  }

  get facts(): RunFacts {
    const { time, tokens, usd } = this.#facts.budgets;
    const sinceMs = Date.parse(this.#lastAt) - Date.parse(this.#factsAt) || 0;
    const budgets = {
      ...this.#facts.budgets,
      ...(time && { time: { ...time, used: time.used + sinceMs } }),
      ...(tokens && { tokens: { ...tokens, used: this.#facts.spend.tokens } }),
      ...(usd && { usd: { ...usd, used: this.#facts.spend.usd } }),
    };
    return { ...this.#facts, budgets };
  }

  take(event: StoredEvent): void {
    this.#lastAt = event.time;
    if (event.source !== "controller") return;
    const facts = this.#facts;
    switch (event.type) {
      case "run.state":
      case "run.checkpoint":
        this.#facts = factsSchema.safeParse(event.facts).data ?? facts;
        this.#factsAt = event.time;
        break;
      case "sandbox.created":
        this.openSandboxes.add(String(event.sandboxId));
        break;
      case "sandbox.destroyed":
        this.openSandboxes.delete(String(event.sandboxId));
        break;
      case "vm.creating":
        this.openMachines.set(String(event.name), String(event.driver));
        break;
      case "vm.deleted":
        this.openMachines.delete(String(event.name));
        break;
      case "repo.pushed":
      case "repo.collected":
        if (event.verdict !== "deny" && event.commit !== facts.base) facts.commit = String(event.commit);
        break;
      case "repo.published":
        facts.branch = String(event.branch);
        break;
      case "forge.proposed":
        facts.pullRequest = { number: Number(event.number), url: String(event.url) };
        break;
      // A call that was still open counts at its worst.
      case "model.reserved":
      case "model.usage":
        facts.spend = spendSchema.safeParse(event.committed).data ?? facts.spend;
        break;
      case "net.http":
      case "net.open":
      case "net.close":
        this.#countTraffic(event);
    }
    tallyDenial(this.#facts.denials, event as EventBody);
    tallyReach(this.#facts.reached, event as EventBody);
  }

  #countTraffic({ type, verdict, bytesUp }: StoredEvent): void {
    const { requests, upload } = this.#facts.budgets;
    if (requests && type !== "net.close" && verdict === "allow") requests.used++;
    if (upload && typeof bytesUp === "number") upload.used += bytesUp;
  }
}
