// An order is a file in the run's folder, as `kill` leaves one. The run replies in its journal.
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { errnoOf } from "../../base/errors.js";
import { parseJson } from "../../base/json.js";
import { NETWORK_LISTS } from "../../journal/events/grants.js";
import { type Identity, identitySchema } from "../../journal/identity.js";
import { readPlainFile, UnfitFile, writeWhole } from "../../journal/plain-file.js";
import { ordersPath } from "../../journal/store.js";
import { whoAmI } from "../../journal/writer.js";
import { MAX_ORDER_BYTES } from "./limits.js";

const common = {
  version: z.literal(1),
  id: z.string().regex(/^[0-9a-z]{15}$/),
  by: z.string().min(1).max(512),
  identity: identitySchema.optional(),
  why: z.string().max(2000).optional(),
};
const words = z.array(z.string().max(1024)).min(1).max(32).optional();
/** Only HTTP: any other protocol needs files or secrets that a sandbox gets when its phase starts. */
const entrySchema = z.strictObject({
  host: z.string().max(256),
  protocol: z.enum(["https", "http"]),
  port: z.int().optional(),
  methods: words,
  paths: words,
});
export const orderSchema = z.discriminatedUnion("action", [
  z.strictObject({ ...common, action: z.literal("allow"), list: z.enum(NETWORK_LISTS), entry: entrySchema }),
  z.strictObject({ ...common, action: z.literal("answer"), request: z.string().max(64), allow: z.boolean() }),
]);
export type Order = z.output<typeof orderSchema>;
export type AllowOrder = Extract<Order, { action: "allow" }>;
export type Person = Pick<Order, "by" | "identity" | "why">;

export interface Who {
  /** Where that is not the user of this process. `identity` outranks it. */
  readonly by?: string | undefined;
  readonly identity?: Identity | undefined;
  readonly reason?: string | undefined;
}

export function personOf({ by, identity, reason }: Who = {}): Person {
  const { user, machine } = whoAmI();
  const local = `${process.env.SUDO_USER ? `${process.env.SUDO_USER} as ` : ""}${user}@${machine}`;
  return { by: identity?.name ?? by ?? local, identity, why: reason };
}

export const pathOfOrder = (dir: string, id: string): string => join(ordersPath(dir), `${id}.json`);

export function leaveOrder(dir: string, order: Order): void {
  mkdirSync(ordersPath(dir), { recursive: true, mode: 0o700 });
  writeWhole(pathOfOrder(dir, order.id), JSON.stringify(order));
}

export const removeOrder = (dir: string, id: string): void => rmSync(pathOfOrder(dir, id), { force: true });

/** Oldest first. One that this Mayfly cannot read grants nothing. */
export function readOrders(dir: string): Order[] {
  const read = (name: string) => {
    try {
      const text = readPlainFile(join(ordersPath(dir), name), MAX_ORDER_BYTES).toString();
      const order = orderSchema.safeParse(parseJson(text)).data;
      return order && name === `${order.id}.json` ? [order] : [];
    } catch (error) {
      if (error instanceof UnfitFile) return [];
      throw error;
    }
  };
  try {
    return readdirSync(ordersPath(dir)).sort().flatMap(read);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return [];
    throw error;
  }
}
