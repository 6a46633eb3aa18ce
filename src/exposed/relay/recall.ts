// Reads what a sandbox's `recall` sends. images/scripts/recall.pl is the other end.
import type { Duplex } from "node:stream";
import { DEFAULT_HITS, MAX_OPEN_QUERIES, MAX_REQUEST_BYTES, REQUEST_TIMEOUT_MS } from "../../recall/limits.js";

export interface RecallReply {
  readonly exitCode: number;
  readonly text: string;
}

export interface RecallService {
  /** A count that is no number comes as 0. */
  ask(query: string, count: number): Promise<RecallReply>;
  /** So many connections were closed unread, as too many were open. */
  onTurnedAway(connections: number): Promise<void>;
}

const USAGE = `Usage: recall [-n COUNT] QUERY
Searches this repository's docs and its earlier runs. Give a name, such as validateToken, or a question.
`;

/** Gives nothing where help is wanted. Any other word is the query's, so that a flag's name can be searched for. */
export function readArguments(line: Buffer): { query: string; count: number } | undefined {
  const words = line.toString().split("\0");
  if (words.length === 1 && ["", "-h", "--help"].includes(words[0] ?? "")) return undefined;
  const at = words.slice(0, -1).findIndex((word) => word === "-n" || word === "--limit");
  const [, given = String(DEFAULT_HITS)] = at < 0 ? [] : words.splice(at, 2);
  return { query: words.join(" "), count: /^\d{1,4}$/.test(given) ? Number(given) : 0 };
}

/** A line that is too long is cut, and so is still far too long a query. */
function readLine(connection: Duplex): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let bytes = Buffer.alloc(0);
    const take = (chunk: Buffer) => {
      bytes = Buffer.concat([bytes, chunk]).subarray(0, MAX_REQUEST_BYTES);
      const end = bytes.indexOf("\n");
      if (end < 0 && bytes.length < MAX_REQUEST_BYTES) return;
      connection.off("data", take).pause();
      resolve(end < 0 ? bytes : bytes.subarray(0, end));
    };
    connection.on("data", take).on("end", reject).on("close", reject);
  });
}

/** One report is under way at a time, and the next has all that came meanwhile. So a flood queues nothing. */
function createTally(report: (count: number) => Promise<void>): () => void {
  let unreported = 0;
  const drain = async () => {
    while (unreported > 0) {
      const count = unreported;
      // It fails only once the phase, or the run, has ended.
      await report(count).catch(() => {});
      unreported -= count;
    }
  };
  return () => {
    if (++unreported === 1) void drain();
  };
}

/** Gives what takes each connection. One that was hung up on still counts until its query is answered. */
export function acceptQueries({ ask, onTurnedAway }: RecallService): (connection: Duplex) => void {
  const countTurnedAway = createTally(onTurnedAway);
  let open = 0;
  const serve = async (connection: Duplex) => {
    const patiently = async <Value>(work: Promise<Value>) => {
      const timer = setTimeout(() => connection.destroy(), REQUEST_TIMEOUT_MS);
      return work.finally(() => clearTimeout(timer));
    };
    const closed = new Promise((resolve) => connection.on("close", resolve));
    const asked = readArguments(await patiently(readLine(connection)));
    const { exitCode, text } = asked ? await ask(asked.query, asked.count) : { exitCode: 0, text: USAGE };
    connection.end(`${exitCode}\n${text}`, () => connection.destroy());
    await patiently(closed);
  };
  return (connection) => {
    connection.on("error", () => {});
    if (open >= MAX_OPEN_QUERIES) {
      countTurnedAway();
      return void connection.destroy();
    }
    open++;
    serve(connection)
      .catch(() => connection.destroy())
      .finally(() => open--);
  };
}
