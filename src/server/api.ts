import { ReadableStream } from "node:stream/web";
import type { Context } from "hono";
import { MayflyError } from "../base/errors.js";
import type { RunResult } from "../journal/result.js";
import { streamDiff } from "../ops/stored-work.js";
import type { Workings } from "./actions.js";
import type { Inbox } from "./hooks/index.js";
import type { LogStreams } from "./log-stream.js";

export interface Services extends Workings {
  readonly inbox: Pick<Inbox, "routes" | "receive" | "recent">;
  readonly streams: LogStreams;
}

export const lacking = (id: string, what: string): MayflyError =>
  new MayflyError("wrong_state", `Run ${id} has no ${what}.`, `See \`mayfly show ${id}\`.`);

export function sendStream(c: Context, type: string, open: () => Iterable<Uint8Array> | AsyncIterable<Uint8Array>) {
  c.header("content-type", type);
  if (c.req.method === "HEAD") return c.body(null);
  c.header("transfer-encoding", "chunked");
  // Not `Readable.toWeb`, which can throw outside any handler when its reader goes away.
  return c.body(ReadableStream.from(open()));
}

export function sendPatch(c: Context, { id, dir, base, commit, approval }: RunResult): Response {
  if (base === null || commit === null) throw lacking(id, "commits");
  return sendStream(c, "text/plain; charset=utf-8", () =>
    streamDiff(dir, { base, commit: approval?.commit ?? commit }),
  );
}
