import type { StoredEvent } from "../../journal/stored-event.js";
import { ActionTally } from "./actions.js";
import { type Listed, Tally } from "./tally.js";
import { numberOf, textOf } from "./values.js";

export interface HostRow {
  readonly host: string;
  /** Allowed HTTP requests. */
  requests: number;
  /** Allowed TCP and PostgreSQL connections. */
  connections: number;
  statements: number;
  denied: number;
  bytesUp: number;
  bytesDown: number;
  /** What its requests did, in words, where its rule has a protocol or asks a person. */
  actions?: readonly string[] | undefined;
}

export const wasReached = (row: HostRow): boolean => row.requests + row.connections > 0;

const newRow = (host: string): HostRow => ({
  host,
  requests: 0,
  connections: 0,
  statements: 0,
  denied: 0,
  bytesUp: 0,
  bytesDown: 0,
});

export class HostTally {
  // Apart, since made-up names cost a sandbox nothing and must not crowd out the hosts that it reached.
  readonly #allowed = new Tally<HostRow>();
  readonly #denied = new Tally<HostRow>();
  readonly #lookedUp = new Tally<string>();
  readonly #actions = new ActionTally();
  /** What was last counted of each open connection. The gateway caps how many there are. */
  readonly #flows = new Map<string, { bytesUp: number; bytesDown: number }>();
  /** Requests that were journalled as open and have not ended, by host, method and path. */
  readonly #pending = new Map<string, { host: string; count: number; event: StoredEvent }>();

  add(event: StoredEvent): void {
    if (/^(ask|mcp)\./.test(event.type)) this.#actions.note(event);
    if (!/^(net|db)\./.test(event.type)) return;
    const host = textOf(event.host);
    if (event.type === "net.dns") return void this.#lookedUp.row(host, () => host);
    if (event.type === "net.pending" || event.type === "net.http") this.#trackPending(event, host);
    if (event.type === "net.pending") return;
    const row = (event.verdict === "deny" ? this.#denied : this.#allowed).row(host, () => newRow(host));
    if (row === undefined) return;
    if (event.verdict === "deny") row.denied++;
    else if (event.type === "net.http") row.requests++;
    else if (event.type === "net.open" || event.type === "net.connect") row.connections++;
    else if (event.type === "db.statement") row.statements++;
    if (event.verdict !== "deny") this.#actions.add(event);
    if (event.verdict !== "deny") this.#countBytes(row, event);
  }

  /** Call it once. The busiest come first. */
  lists(): { hosts: Listed<HostRow>; lookedUpOnly: Listed<string> } {
    for (const { host, count, event } of this.#pending.values()) {
      this.#actions.add(event);
      const row = this.#allowed.row(host, () => newRow(host));
      if (row) row.requests += count;
    }
    const [allowed, denied, lookedUp] = [this.#allowed.list(), this.#denied.list(), this.#lookedUp.list()];
    const actions = this.#actions.lists();
    for (const row of allowed.rows) if (actions.has(row.host)) row.actions = actions.get(row.host);
    const rows = new Map(allowed.rows.map((row) => [row.host, row]));
    for (const row of denied.rows) rows.set(row.host, { ...(rows.get(row.host) ?? row), denied: row.denied });
    const size = (row: HostRow) => row.bytesUp + row.bytesDown + Number(wasReached(row));
    return {
      hosts: {
        rows: [...rows.values()].sort((a, b) => size(b) - size(a)),
        cutEvents: allowed.cutEvents + denied.cutEvents,
      },
      lookedUpOnly: { ...lookedUp, rows: lookedUp.rows.filter((host) => !rows.has(host)) },
    };
  }

  /** A killed controller leaves only `net.pending` of the requests that were under way. */
  #trackPending(event: StoredEvent, host: string): void {
    if (event.type === "net.http" && this.#pending.size === 0) return;
    const key = `${host} ${textOf(event.method)} ${textOf(event.urlPath)}`;
    const count = (this.#pending.get(key)?.count ?? 0) + (event.type === "net.pending" ? 1 : -1);
    if (count > 0) this.#pending.set(key, { host, count, event });
    else this.#pending.delete(key);
  }

  /** A connection's events each give its totals so far. */
  #countBytes(row: HostRow, event: StoredEvent): void {
    const bytes = { bytesUp: numberOf(event.bytesUp), bytesDown: numberOf(event.bytesDown) };
    const isFlow = event.type === "net.flow" || event.type === "net.close";
    const key = isFlow ? `${textOf(event.sandboxId)} ${event.phase} ${numberOf(event.connection)}` : "";
    const before = this.#flows.get(key);
    row.bytesUp += bytes.bytesUp - (before?.bytesUp ?? 0);
    row.bytesDown += bytes.bytesDown - (before?.bytesDown ?? 0);
    if (event.type === "net.flow") this.#flows.set(key, bytes);
    else this.#flows.delete(key);
  }
}
