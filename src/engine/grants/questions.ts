// What a run's journal says that a person could give it.
import { readFileSync } from "node:fs";
import type { NetworkList } from "../../journal/events/grants.js";
import { typedEvent } from "../../journal/events/known.js";
import { type JournalEvent, sha256 } from "../../journal/format.js";
import { lineBatches } from "../../journal/lines.js";
import { readResult } from "../../journal/reader.js";
import { isLive } from "../../journal/result.js";
import { isExec } from "../../journal/run-folders.js";
import type { RunFolder } from "../../journal/store.js";
import { readEvent } from "../../journal/stored-event.js";
import { coversHost, hostPattern } from "../../policy/hosts.js";
import { formatRule } from "../../policy/network.js";
import { isResumable } from "../resume/claim.js";
import { ruleOf } from "./check.js";
import { type HeldRequest, heldPath } from "./held.js";
import { MAX_DENIED_HOSTS } from "./limits.js";
import { readOrders } from "./orders.js";

export interface Questions {
  /** The run is live, or can be resumed. */
  readonly canAllow: boolean;
  /** Those that no rule names, as `allow` takes them. */
  readonly denied: readonly { readonly host: string; readonly list: NetworkList; readonly count: number }[];
  /** One with no `at` waits for a resume. */
  readonly granted: readonly { rule: string; list: NetworkList; by: string; at?: string }[];
  /** Those that wait now. */
  readonly held: readonly HeldRequest[];
}

/** Spares the parsing of a long trace. */
const WANTED = /"verdict":"deny"|"type":"(net\.granted|ask\.|run\.resumed|order\.)/;

export async function* readGrantEvents(dir: string, offset = 0): AsyncGenerator<JournalEvent> {
  for (const lines of lineBatches(dir, undefined, offset)) {
    for (const line of lines) {
      const stored = WANTED.test(line.toString("latin1")) ? readEvent(line) : undefined;
      const event = stored?.source === "controller" ? typedEvent(stored) : undefined;
      if (event) yield event;
    }
    await new Promise(setImmediate);
  }
}

const listOfPhase = (phase: string): NetworkList =>
  phase.endsWith("setup") ? "setup" : /gate$|^proof$/.test(phase) ? "gate" : "allow";

function placeDenied(event: JournalEvent): string | undefined {
  if (event.type !== "net.http" || event.verdict !== "deny") return undefined;
  const { host, port, reason } = event;
  const places = [host, `https://${host}:${port}`, `http://${host}:${port}`];
  return places.find((place) => reason === `no rule allows ${place}`)?.replace(/^(http:.*):80$/, "$1");
}

/** Nothing if the file is not the one that was journalled, so that nobody answers for another text. */
function withText(dir: string, event: Extract<JournalEvent, { type: "ask.held" }>): HeldRequest[] {
  const { request, host, summary, origin, expiresAt } = event;
  try {
    const bytes = readFileSync(heldPath(dir, request));
    return sha256(bytes) === event.sha256
      ? [{ request, host, summary, text: bytes.toString(), origin, expiresAt }]
      : [];
  } catch {
    return [];
  }
}

export async function listQuestions(folder: RunFolder): Promise<Questions> {
  const result = readResult(folder);
  const denied = new Map<string, Questions["denied"][number] & { name: string }>();
  const granted: Questions["granted"][number][] = [];
  const waiting = new Map<string, Extract<JournalEvent, { type: "ask.held" }>>();
  const grant = (pattern: string | undefined, list: NetworkList) => {
    const wide = hostPattern(pattern ?? "");
    for (const [key, each] of denied) {
      const name = hostPattern(each.name);
      if (wide && name && each.list === list && coversHost(wide, name)) denied.delete(key);
    }
  };
  for await (const event of readGrantEvents(folder.dir)) {
    if (event.type === "run.resumed") waiting.clear();
    if (event.type === "ask.held") waiting.set(event.request, event);
    if (event.type === "ask.answered") waiting.delete(event.request);
    if (event.type === "net.granted") {
      granted.push({ rule: event.rule, list: event.list, by: event.by, at: event.time });
      grant(event.host, event.list);
    }
    const [host, list] = [placeDenied(event), listOfPhase(event.phase)];
    const known = denied.get(`${list} ${host}`);
    if (host !== undefined && "host" in event && (known || denied.size < MAX_DENIED_HOSTS))
      denied.set(`${list} ${host}`, { host, list, name: event.host ?? "", count: (known?.count ?? 0) + 1 });
  }
  for (const order of isResumable(result) ? readOrders(folder.dir) : []) {
    if (order.action !== "allow") continue;
    granted.push({ rule: formatRule(ruleOf(order)), list: order.list, by: order.by });
    grant(order.entry.host, order.list);
  }
  return {
    // A shell has a task, and an exec has none.
    canAllow: isLive(result.state) ? result.repository !== null : isResumable(result) && !isExec(folder),
    denied: [...denied.values()].map(({ name: _, ...each }) => each),
    granted,
    held: isLive(result.state) ? [...waiting.values()].flatMap((event) => withText(folder.dir, event)) : [],
  };
}
