// Beside a run's log, its worker keeps one small object that says how the run stands. A listing reads only that.
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { SigningKey } from "../attest/receipt/keys.js";
import { MayflyError } from "../base/errors.js";
import { parseJson } from "../base/json.js";
import { hasJournal } from "../journal/chunks.js";
import { lineBatches, linesBackward } from "../journal/lines.js";
import { writeWhole } from "../journal/plain-file.js";
import { noteReopened } from "../journal/reopened.js";
import type { RunFolder } from "../journal/store.js";
import { readEvent } from "../journal/stored-event.js";
import { FLEET_SUMMARIES } from "../reports/listing/run-names.js";
import { type Entry, openEntry, type Slot, sealEntry } from "./entry.js";
import { type Fleet, trustedKeys } from "./fleet.js";
import { MAX_ENTRY_BYTES, MAX_QUIET_MS } from "./limits.js";
import { type Position, positionSchema, START } from "./log.js";
import type { Store } from "./store.js";

const [EVENTS, POSITION] = ["journal.jsonl", "position.json"];
const STATE_MARK = Buffer.from('"type":"run.state"');
const ASK_MARK = Buffer.from('"type":"ask.held"');

const keyOf = (id: string) => `summaries/${id}`;
/** It is sealed as an entry is, for a place that no log has. */
const slotOf = (id: string): Slot => ({ id, seq: 0, prev: "summary" });

/** The journal's first event and its last state. Nothing, until it has both. */
function readEnds(dir: string): Buffer | undefined {
  if (!hasJournal(dir)) return undefined;
  const [[first] = []] = lineBatches(dir);
  for (const line of linesBackward(dir))
    if (line.includes(STATE_MARK) && readEvent(line)?.type === "run.state") return Buffer.from(`${first}\n${line}\n`);
  return undefined;
}

export class SummaryWriter {
  #ends: Buffer | undefined;
  #writtenAt = Number.NEGATIVE_INFINITY;
  #hasAsked = false;
  #writes = Promise.resolve();

  constructor(private readonly settings: { store: Store; folder: RunFolder; key: SigningKey }) {}

  /** Takes each entry that the log has gained. Only the last is waited for, and none fails: a reader can use the log. */
  async note({ time, turn, changes }: Entry, position: Position): Promise<void> {
    const { store, folder, key } = this.settings;
    const isLast = turn.state !== "held";
    const gained = (mark: Buffer) => changes.some(({ name, bytes }) => name === EVENTS && bytes.includes(mark));
    this.#hasAsked ||= gained(ASK_MARK);
    const hasNewState = isLast || gained(STATE_MARK) || gained(ASK_MARK);
    if (!hasNewState && performance.now() - this.#writtenAt < MAX_QUIET_MS) return;
    this.#writtenAt = performance.now();
    const write = async () => {
      // A person must see a held request, which only the log has.
      if (this.#hasAsked && !isLast) return store.remove(keyOf(folder.id));
      if (hasNewState || this.#ends === undefined) this.#ends = readEnds(folder.dir);
      const files = [
        {
          name: POSITION,
          offset: 0,
          bytes: Buffer.from(JSON.stringify({ ...position, turn: { ...turn, escrow: undefined } })),
        },
        ...(this.#ends ? [{ name: EVENTS, offset: 0, bytes: this.#ends }] : []),
      ];
      const entry = { time, turn: { ...turn, escrow: undefined }, notices: [], changes: files };
      await store.put(keyOf(folder.id), await sealEntry(entry, slotOf(folder.id), key));
    };
    this.#writes = this.#writes.then(write).catch(() => {});
    if (isLast) await this.#writes;
  }
}

const folderOf = ({ places }: Fleet, id: string) => join(places.home, FLEET_SUMMARIES, id);
const parsePosition = (bytes: Buffer | undefined) => positionSchema.safeParse(parseJson(`${bytes}`)).data;

export function summarisedUpTo(fleet: Fleet, id: string): Position {
  const path = join(folderOf(fleet, id), POSITION);
  return (existsSync(path) && parsePosition(readFileSync(path))) || START;
}

const forgetSummary = (fleet: Fleet, id: string): void => rmSync(folderOf(fleet, id), { recursive: true, force: true });

function openSummary(fleet: Fleet, id: string, sealed: Buffer): Map<string, Buffer> | undefined {
  const keys = trustedKeys(fleet);
  try {
    return new Map(openEntry(sealed, slotOf(id), keys).changes.map(({ name, bytes }) => [name, bytes]));
  } catch (error) {
    if (error instanceof MayflyError) return undefined;
    throw error;
  }
}

/** Keeps a run's summary in the home. Gives nothing if it is missing, not a worker's, or older than one that was seen. */
export async function pullSummary(fleet: Fleet, id: string): Promise<Position | undefined> {
  // A store's policy may not let this machine read summaries. If the store is down, reading the log says so.
  const sealed = await fleet.store.get(keyOf(id), MAX_ENTRY_BYTES).catch(() => undefined);
  const files = sealed && openSummary(fleet, id, sealed);
  const [position, known, events] = [
    parsePosition(files?.get(POSITION)),
    summarisedUpTo(fleet, id),
    files?.get(EVENTS),
  ];
  if (position === undefined || position.seq < known.seq) return undefined;
  if (events === undefined) forgetSummary(fleet, id);
  else if (position.seq > known.seq) {
    if (position.turn?.number !== 1) noteReopened(fleet.places.home, id);
    const folder = folderOf(fleet, id);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeWhole(join(folder, EVENTS), events.toString());
    writeWhole(join(folder, POSITION), JSON.stringify(position));
  }
  return position;
}
