import { countOf } from "../base/units.js";
import { shellQuote } from "../sandbox/shell-script.js";
import { readJournalBatches } from "./reader.js";
import type { RunResult } from "./result.js";
import type { StoredEvent } from "./stored-event.js";

const READING_METHODS = ["GET", "HEAD", "OPTIONS"];
const MAX_EFFECTS_OF_A_RUN = 200;

/** Something that a run did beyond its sandboxes and its own folder. */
export interface Effect {
  readonly runId: string;
  readonly what: string;
  readonly undo: string;
}

export function undoBranch({ repository, forge }: Pick<RunResult, "repository" | "forge">, branch: string): string {
  const [place, name] = [shellQuote(repository ?? "."), shellQuote(branch)];
  if (!repository?.startsWith("/")) return `git push ${place} --delete ${name}`;
  return `git -C ${place} branch -D ${name}${forge ? `; git -C ${place} push origin --delete ${name}` : ""}`;
}

const pendingKey = ({ method, host, urlPath }: StoredEvent) => `pending ${method} ${host} ${urlPath}`;

type Described = (count: number) => Omit<Effect, "runId">;

/**
 * Events with one key are one effect. A later event replaces an earlier, and nothing in its place removes it.
 * A key with a space is one that a sandbox can multiply, and so is capped.
 */
function effectOf(run: RunResult, event: StoredEvent): [key: string, effect?: Described] | undefined {
  const { type, host, name, branch } = event;
  const look = `mayfly audit ${run.id} --host ${shellQuote(String(host))} --events`;
  const once = (what: string, undo: string) => () => ({ what, undo });
  if (event.verdict === "deny" || event.source !== "controller") return undefined;
  switch (type) {
    case "repo.publishing":
    case "repo.published": {
      if (typeof event.from === "string") {
        const what = `${type === "repo.published" ? "Moved" : "May have moved"} the branch ${branch} to ${event.commit}`;
        return ["branch", once(what, `Revert its commits after ${event.from}, or reset it to that one.`)];
      }
      const did = type === "repo.published" ? "Created" : "May have created";
      return ["branch", once(`${did} the branch ${branch}`, undoBranch(run, String(branch)))];
    }
    case "forge.proposing":
      return ["pull", once(`May have opened a pull request from ${branch}`, `Look for it on ${host}, and close it.`)];
    case "forge.proposed":
      return ["pull", once(`Opened ${event.url}`, "Close it, and stop any CI that it started.")];
    case "forge.commenting":
      return ["comment", once(`May have commented on ${event.subject}`, "Look for it there, and delete it.")];
    case "forge.commented":
      return ["comment", once(`Posted ${event.url}`, "Delete it.")];
    case "forge.labelling":
    case "forge.labelled": {
      const did = type === "forge.labelled" ? "Labelled" : "May have labelled";
      return ["labels", once(`${did} ${event.subject} with ${event.labels}`, "Remove the labels there.")];
    }
    case "forge.marking":
    case "forge.status": {
      const did = type === "forge.status" && event.error === undefined ? "Set" : "May have set";
      const undo = "A forge cannot delete one; set the context mayfly/gate to failed.";
      return ["status", once(`${did} a status on ${event.commit}`, undo)];
    }
    case "token.minting":
    case "token.unrevoked": {
      const what = `Made the credential ${name} on ${host}, which may still work`;
      return [`token:${name}`, once(what, "Run `mayfly gc`, or delete it there.")];
    }
    case "token.revoked":
    case "token.expired":
    case "token.refused":
      return [`token:${name}`];
    case "vault.leased": {
      if (event.kind === "operator-token") return undefined;
      const revoke = event.kind === "token" ? "token revoke -accessor" : "lease revoke";
      const what = `Took a Vault lease from ${event.path}, which may still work`;
      return [`lease:${event.id}`, once(what, `vault ${revoke} ${shellQuote(String(event.id))}`)];
    }
    case "vault.revoked":
      return [`lease:${event.id}`];
    case "vm.creating":
    case "vm.created":
    case "vm.leaked": {
      const what = `${type === "vm.creating" ? "Asked for" : "Made"} the VM ${name} on ${event.driver}, which may still run`;
      return [`vm:${name}`, once(what, "Run `mayfly gc`, or delete it there.")];
    }
    case "vm.deleted":
      return [`vm:${name}`, once(`Used the VM ${name} on ${event.driver}`, "It has been deleted.")];
    case "net.pending":
      if (READING_METHODS.includes(String(event.method))) return undefined;
      return [
        pendingKey(event),
        once(
          `Began ${event.method} ${host}${event.urlPath}, and saw no end of it`,
          "See there whether it took effect.",
        ),
      ];
    case "secret.used":
      return [
        `secret ${name} ${host}`,
        (count) => ({
          what: `Used ${name} in ${countOf(count, "request")} to ${host}`,
          undo: `The value never entered the sandbox. See what was done with it: ${look}`,
        }),
      ];
    case "net.http":
      if (READING_METHODS.includes(String(event.method)) && event.status !== 101) return undefined;
      return [
        `write ${host}`,
        (count) => ({
          what: `Sent ${countOf(count, "request")} that can change things to ${host}`,
          undo: `Undo them there. List them: ${look}`,
        }),
      ];
    case "net.open":
    case "db.statement":
      return [
        `${type} ${host}`,
        (count) => ({
          what: `${type === "net.open" ? `Opened ${countOf(count, "connection")} to` : `Ran ${countOf(count, "statement")} on`} ${host}`,
          undo: `Undo any changes there. List them: ${look}`,
        }),
      ];
    default:
      return undefined;
  }
}

/** `hasEnded` knows of tokens and leases that were revoked with no word in the journal. */
export async function listEffects(
  run: RunResult,
  hasEnded: (kind: "token" | "lease", name: string) => boolean,
): Promise<Effect[]> {
  const found = new Map<string, { describe: Described; count: number }>();
  let isCut = false;
  for await (const events of readJournalBatches(run.dir, () => {})) {
    for (const event of events) {
      if (event.type === "net.http") found.delete(pendingKey(event));
      const [key, describe] = effectOf(run, event) ?? [];
      if (key === undefined) continue;
      const known = found.get(key);
      if (describe === undefined) found.delete(key);
      else if (known || found.size < MAX_EFFECTS_OF_A_RUN || !key.includes(" "))
        found.set(key, { describe, count: (known?.count ?? 0) + 1 });
      else isCut = true;
    }
  }
  for (const key of found.keys()) {
    const [, kind, name = ""] = /^(token|lease):(.*)$/.exec(key) ?? [];
    if ((kind === "token" || kind === "lease") && hasEnded(kind, name)) found.delete(key);
  }
  const { tokens, usd } = run.spend;
  return [
    ...[...found.values()].map(({ describe, count }) => describe(count)),
    ...(tokens > 0 ? [{ what: `Spent ${tokens} tokens, $${usd.toFixed(2)}`, undo: "This cannot be undone." }] : []),
    ...(isCut ? [{ what: "Reached more hosts than are listed here", undo: `mayfly audit ${run.id}` }] : []),
  ].map((effect) => ({ runId: run.id, ...effect }));
}
