import { dirname } from "node:path";
import { CHAIN_START, sha256 } from "./format.js";
import { lineBatches } from "./lines.js";
import { noteReopened } from "./reopened.js";
import { type RunFolder, runIdOf } from "./store.js";
import { readEvent } from "./stored-event.js";
import { Journal, type OnAppend } from "./writer.js";

/** Carries on a dead controller's journal. A torn last line stays, and the chain runs through it. */
export const reopenJournal = (run: RunFolder, observe?: OnAppend): Journal =>
  Journal.reopen(run, observe, (digest) => {
    if (runIdOf(run.dir)) noteReopened(dirname(dirname(run.dir)), run.id);
    const end = { seq: 0, endsLine: true, isTorn: false };
    let last: Buffer | undefined;
    const onChunk = (chunk: Buffer) => {
      digest.update(chunk);
      end.endsLine = chunk.at(-1) === 0x0a;
    };
    for (const lines of lineBatches(run.dir, onChunk)) {
      for (const line of lines) {
        const event = readEvent(line);
        end.isTorn = event === undefined;
        last = line;
        if (event === undefined) continue;
        end.seq = event.seq;
        if (event.source === "controller") observe?.(event);
      }
    }
    return { ...end, prev: last ? sha256(last) : CHAIN_START };
  });
