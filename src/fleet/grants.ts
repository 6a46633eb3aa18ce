// Grants and answers on their way to a worker. They lie beside the stops, so the one listing each second finds them too.
import { existsSync } from "node:fs";
import { MayflyError } from "../base/errors.js";
import { parseJson } from "../base/json.js";
import { MAX_ORDER_BYTES } from "../engine/grants/limits.js";
import { leaveOrder, type Order, orderSchema, pathOfOrder } from "../engine/grants/orders.js";
import type { RunFolder } from "../journal/store.js";
import type { Fleet } from "./fleet.js";
import { bodyOf, checkSignature, signRequest } from "./request-signature.js";
import { clearStop } from "./stops.js";

type Machine = Omit<Fleet, "config">;

/** Signed with its name, so that a copy is no order for another run. */
export async function sendOrder(fleet: Machine, id: string, order: Order): Promise<() => Promise<void>> {
  const name = `${id}.${order.id}`;
  await fleet.store.put(`stops/${name}`, signRequest(fleet, name, Buffer.from(JSON.stringify(order))));
  return () => clearStop(fleet.store, name);
}

/** Copies one run's orders into its folder on the worker. Each stays in the store until the run has journalled it. */
export class OrderDelivery implements AsyncDisposable {
  readonly #seen = new Map<string, Promise<void>>();
  /** From a name in the store to the file. */
  readonly #delivered = new Map<string, string>();

  constructor(
    private readonly fleet: Machine,
    private readonly folder: RunFolder,
    private readonly say: (line: string) => void,
  ) {}

  /** Takes the names under `stops/`. */
  async deliver(names: Iterable<string>): Promise<void> {
    for (const name of [...names].filter((each) => each.startsWith(`${this.folder.id}.`))) {
      const delivery = this.#seen.get(name) ?? this.#fetch(name);
      this.#seen.set(name, delivery);
      await delivery;
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    // One that stays is delivered again, and then changes nothing.
    for (const [name, path] of this.#delivered)
      if (!existsSync(path)) await clearStop(this.fleet.store, name).catch(() => {});
  }

  /** A bad order must not stop the run, nor keep the worker from hearing of a kill. */
  async #fetch(name: string): Promise<void> {
    const { fleet, folder } = this;
    try {
      const stored = await fleet.store.get(`stops/${name}`, MAX_ORDER_BYTES);
      if (stored === undefined) return;
      const { identity } = checkSignature(fleet, name, stored);
      const order = orderSchema.safeParse(parseJson(bodyOf(stored).toString())).data;
      if (order === undefined)
        return this.say(`Run ${folder.id}: the order ${name} is not one that this Mayfly can read.`);
      // A person's key speaks for that person, whatever the order claims.
      leaveOrder(folder.dir, identity ? { ...order, identity, by: identity.name } : order);
      this.#delivered.set(name, pathOfOrder(folder.dir, order.id));
    } catch (error) {
      if (error instanceof MayflyError && error.code === "bad_key") this.say(`Run ${folder.id}: ${error.message}`);
      else this.#seen.delete(name);
    }
  }
}
