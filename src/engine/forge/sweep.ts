import { messageOf } from "../../base/errors.js";
import { isAlive } from "../../base/process-id.js";
import { isPlainGit } from "../../forges/kinds.js";
import { Ledger, type LedgerEntry } from "../../forges/ledger.js";
import { loadConfig } from "../../spec/config/index.js";
import { connect, openApi } from "./connect.js";
import { describeRevocation, type Revocation, revoke, settleFailure } from "./revoke.js";

export interface Swept {
  readonly runId: string;
  readonly outcome: Revocation;
  /** For a person. */
  readonly message: string;
}

async function sweepOne(ledger: Ledger, entry: LedgerEntry, signal: AbortSignal): Promise<Revocation> {
  try {
    const { forges, upstream } = await loadConfig(entry.config, false);
    const { type, url, account, usesSsh } = entry.forge;
    const forge = forges.find((each) => each.type === type && each.url === url && each.account === account);
    const connection = forge && connect({ forge: { ...forge, usesSsh }, path: entry.path }, upstream, signal);
    const api = connection && (await openApi(connection));
    if (!connection || !api) throw new Error(`${entry.config} no longer has this forge and account.`);
    return await revoke(api, connection, ledger, entry, signal);
  } catch (error) {
    return settleFailure(ledger, entry, messageOf(error), Date.now());
  }
}

/** Revokes what dead controllers left, and what live ones gave up on. With `all`, also what live ones still hold. */
export async function sweepCredentials(home: string, signal: AbortSignal, { all = false } = {}): Promise<Swept[]> {
  const ledger = new Ledger(home);
  const swept: Swept[] = [];
  for (const entry of ledger.list()) {
    if (!all && entry.controller !== null && isAlive(entry.controller)) continue;
    if (isPlainGit(entry.forge)) {
      ledger.remove(entry.name);
      continue;
    }
    const outcome = await sweepOne(ledger, entry, signal);
    swept.push({ runId: entry.runId, outcome, message: describeRevocation(outcome) });
  }
  return swept;
}
