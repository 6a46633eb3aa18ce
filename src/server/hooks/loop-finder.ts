import { locateRepository } from "../../engine/forge/lookups.js";
import type { Operator } from "../../engine/operator.js";
import type { Target } from "../../forges/forge.js";
import { sameName } from "../../forges/target.js";
import { isMayflysBranch, type Loop, loopNames, mendsOwnBranches, readLoop } from "../../loops/index.js";
import { ExpiringCache } from "./cache.js";
import { applyTrigger, findSelfTrigger } from "./matching.js";
import type { ReceivedEvent } from "./received-event.js";
import type { Sender } from "./senders.js";

export interface Match {
  readonly loop: Loop;
  readonly received: ReceivedEvent;
}

/** A turn was judged for one task on one repository, and for no other that takes the loop's name. */
export const pinOf = ({ sha256, repository }: Loop): string => `${sha256.slice(0, 16)} ${repository}`;

/** Finds the loops that a delivery is for, without asking the forge. */
export class LoopFinder {
  readonly #targets: ExpiringCache<Target | undefined>;

  constructor(
    private readonly operator: Operator,
    nowMs: () => number,
    private readonly onError: (error: unknown) => void,
  ) {
    this.#targets = new ExpiringCache(nowMs);
  }

  /** A broken loop is left out. */
  loops(): Loop[] {
    const { places } = this.operator;
    return loopNames(places).flatMap((name) => {
      try {
        return [readLoop(places, name)];
      } catch (error) {
        this.onError(error);
        return [];
      }
    });
  }

  selfTriggerIn({ event }: ReceivedEvent, loops: readonly Loop[], loop?: Loop): string | undefined {
    return findSelfTrigger(
      event,
      (branch) => isMayflysBranch(branch, this.operator.config, loops),
      loop && mendsOwnBranches(loop),
    );
  }

  async #isOn({ repository }: Loop, { forge }: Sender, { path = "" }: ReceivedEvent): Promise<boolean> {
    if (forge === undefined) return true;
    const locate = () => locateRepository(this.operator.config, repository);
    const target = await this.#targets.get(repository, locate).catch(this.onError);
    return target?.forge === forge && sameName(target.path, path);
  }

  /** At most one match for each loop. With none, `note` says why. */
  async find(sender: Sender, events: readonly ReceivedEvent[]): Promise<{ matches: Match[]; note?: string }> {
    const [first] = events;
    if (first === undefined) return { matches: [], note: "No loop can wait for this kind of event." };
    const loops = this.loops();
    const matches: Match[] = [];
    for (const loop of loops) {
      const { event: trigger } = loop.trigger;
      const fresh = events.filter((each) => this.selfTriggerIn(each, loops, loop) === undefined);
      const received = trigger && fresh.map((each) => applyTrigger(trigger, each)).find(Boolean);
      if (received && (await this.#isOn(loop, sender, received))) matches.push({ loop, received });
    }
    if (matches.length > 0) return { matches };
    return { matches, note: this.selfTriggerIn(first, loops) ?? "No loop's repository and trigger match it." };
  }
}
