// What a run did through rules with a protocol, in that protocol's words, and what people approved.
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
  readonly #notes = new Tally<{ host: string; text: string; count: number }>();
  /** The summaries of requests that wait for a person. The run caps how many there are. */
  readonly #held = new Map<string, string>();

  /** Takes an `ask.*` or `mcp.tool` event. What was not approved is among the denials. */
  note(event: StoredEvent): void {
    const request = textOf(event.request);
    if (event.type === "ask.held") this.#held.set(request, textOf(event.summary));
    if (event.answer === "approved")
      this.#addNote(textOf(event.host), `approved by ${textOf(event.by)}: ${this.#held.get(request) ?? request}`);
    if (event.type === "ask.answered") this.#held.delete(request);
    if (event.changed)
      this.#addNote(textOf(event.server).replace(/:.*/s, ""), `the server changed its tool ${textOf(event.tool)}`);
  }

  #addNote(host: string, text: string): void {
    const row = this.#notes.row(`${host}\0${text}`, () => ({ host, text, count: 0 }));
    if (row) row.count++;
  }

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

  /** By host, in the order in which they began. Notes come first, so that no flood of requests hides one. */
  lists(): Map<string, string[]> {
    const lists = new Map<string, string[]>();
    const add = (host: string, text: string) => lists.get(host)?.push(text) ?? lists.set(host, [text]);
    for (const { host, text, count } of this.#notes.list().rows)
      add(host, count > 1 ? `${text} (${counted(count, "time")})` : text);
    for (const row of this.#rows.list().rows) add(row.host, describe(row));
    for (const lines of lists.values()) {
      const cut = lines.splice(MAX_ACTIONS_OF_A_HOST);
      if (cut.length > 0) lines.push(`and ${grouped(cut.length)} more`);
    }
    return lists;
  }
}
