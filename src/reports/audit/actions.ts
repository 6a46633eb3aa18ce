// What a run did through rules with a protocol, in that protocol's words.
import type { StoredEvent } from "../../journal/stored-event.js";
import { formatMeaning, type Meaning } from "../../policy/meaning.js";
import { kindOf } from "../../policy/rule-kinds/index.js";
import { meaningOf } from "./subjects.js";
import { Tally } from "./tally.js";
import { counted, grouped, numberOf, textOf } from "./values.js";

const MAX_ACTIONS_OF_A_HOST = 20;

interface Row {
  readonly host: string;
  readonly meaning: Meaning;
  /** The host answered with an error, or not at all. */
  readonly hasFailed: boolean;
  readonly names: string[];
  count: number;
}

function summarise({ meaning, names }: Row): string {
  const name = names.length > 1 ? `(${counted(names.length, "name")})` : names[0];
  return kindOf(meaning.protocol)?.summarise?.(meaning, names) ?? formatMeaning({ ...meaning, name });
}

function describe(row: Row): string {
  const { hasFailed, meaning, names, count } = row;
  const text = hasFailed
    ? `failed: ${formatMeaning({ ...meaning, name: names.length > 1 ? undefined : names[0] })}`
    : summarise(row);
  return count > (hasFailed ? 1 : Math.max(1, names.length)) ? `${text} (${counted(count, "request")})` : text;
}

export class ActionTally {
  readonly #rows = new Tally<Row>();
  /** Apart, since names cost a sandbox nothing and must not crowd out what it did. */
  readonly #names = new Tally<number>();

  /** Takes an allowed `net.http`, or a `net.pending` that never ended. */
  add(event: StoredEvent): void {
    const meaning = meaningOf(event);
    if (meaning === undefined || kindOf(meaning.protocol)?.isPreliminary?.(meaning)) return;
    const { protocol, action, resource, scope, name } = meaning;
    const [host, hasFailed] = [textOf(event.host), event.status === 0 || numberOf(event.status) >= 400];
    const key = [host, protocol, action, resource, scope, hasFailed, name === undefined].join("\0");
    const row = this.#rows.row(key, () => ({ host, meaning, hasFailed, names: [], count: 0 }));
    if (row === undefined) return;
    row.count++;
    if (name !== undefined) this.#names.row(`${key}\0${name}`, () => row.names.push(name));
  }

  /** By host, in the order in which they began. */
  lists(): Map<string, string[]> {
    const lists = new Map<string, string[]>();
    for (const row of this.#rows.list().rows) {
      const lines = lists.get(row.host) ?? [];
      lists.set(row.host, lines);
      lines.push(describe(row));
    }
    for (const lines of lists.values()) {
      const cut = lines.splice(MAX_ACTIONS_OF_A_HOST);
      if (cut.length > 0) lines.push(`and ${grouped(cut.length)} more`);
    }
    return lists;
  }
}
