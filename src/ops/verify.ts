import { createReadStream, existsSync, realpathSync, statSync } from "node:fs";
import { resolve, sep } from "node:path";
import { buffer } from "node:stream/consumers";
import type { PublicKey } from "../attest/receipt/keys.js";
import { MAX_KEY_FILE_BYTES, MAX_RECEIPT_BYTES } from "../attest/receipt/limits.js";
import { listOwnKeys, parsePublicKeys } from "../attest/receipt/public-keys.js";
import type { Receipt } from "../attest/receipt/schema.js";
import { checkEnvelope, checkFolder, type Finding } from "../attest/verify/folder.js";
import { checkRequirements, type Requirements } from "../attest/verify/requirements.js";
import { errnoOf, MayflyError } from "../base/errors.js";
import { findPlaces } from "../base/places.js";
import { sha256 } from "../journal/format.js";
import type { Problem } from "../journal/problem.js";
import { findRunFolder } from "../journal/run-folders.js";
import { findReceipts, isAncestor, resolveCommit } from "../repo/find-receipts.js";
import { RECEIPT_REFS } from "../repo/receipts.js";

const MAX_TASK_BYTES = 16 * 2 ** 20;

export interface VerifyOptions
  extends Pick<Requirements, "policies" | "gates" | "isolation" | "approved" | "approvers"> {
  /** A run's id or folder. Without it, the receipts of `commit` are looked up in the repository. */
  readonly run?: string | undefined;
  /** Requires a run that passed on this commit. */
  readonly commit?: string | undefined;
  /** Requires a run that started from this commit or one of its ancestors. */
  readonly base?: string | undefined;
  /** Requires a run of exactly this task file. */
  readonly task?: string | undefined;
  /** Files of PEM public keys, or such text. Default: this machine's own keys. */
  readonly keys?: readonly string[] | undefined;
  /** Where revisions and receipts are looked up. Default: the current folder. */
  readonly repository?: string | undefined;
  readonly home?: string | undefined;
}

export interface Verification extends Finding {
  readonly version: 1;
  readonly ok: boolean;
  /** The folder or the ref that holds `receipt`. */
  readonly source: string | null;
}

/** The user's own file, which may be a pipe. */
async function readGiven(path: string, maxBytes: number, refuse: (problem: string) => MayflyError): Promise<Buffer> {
  const bytes = await buffer(createReadStream(path, { end: maxBytes })).catch((error: unknown) => {
    throw refuse(`cannot be read (${errnoOf(error)})`);
  });
  if (bytes.length > maxBytes) throw refuse(`is larger than the limit of ${maxBytes} bytes`);
  return bytes;
}

async function readKeys(given: string, dir: string | undefined): Promise<PublicKey[]> {
  if (given.includes("-----BEGIN ")) return parsePublicKeys(given, "The text given as a key");
  const remedy = "Get the key from the signing machine, with `mayfly key show`.";
  const refuse = (problem: string) => new MayflyError("bad_key", `The key file "${given}" ${problem}.`, remedy);
  // The second catches a link from outside, and a pipe has no real path.
  const places = [
    resolve(given),
    ...(statSync(given, { throwIfNoEntry: false })?.isFile() ? [realpathSync(given)] : []),
  ];
  if (
    dir !== undefined &&
    places.some((place) => [dir, realpathSync(dir)].some((each) => place.startsWith(each + sep)))
  ) {
    throw refuse("lies in the folder that it would vouch for");
  }
  return parsePublicKeys((await readGiven(given, MAX_KEY_FILE_BYTES, refuse)).toString(), given);
}

async function trustedKeys({ keys }: VerifyOptions, home: string, dir: string | undefined): Promise<PublicKey[]> {
  const trusted = keys ? (await Promise.all(keys.map((each) => readKeys(each, dir)))).flat() : listOwnKeys(home);
  if (trusted.length > 0) return trusted;
  const remedy = "Pass --key with what `mayfly key show` prints on the signing machine.";
  throw new MayflyError("bad_key", "There is no key to trust.", remedy);
}

/** An id comes before a folder of that name, which the repository that we stand in could supply. */
function locateRun(home: string, reference: string): string {
  const isFolder = existsSync(reference) && statSync(reference).isDirectory();
  if (!/[/.]/.test(reference)) {
    try {
      return findRunFolder(home, reference, ["runs", "execs"]).dir;
    } catch (error) {
      if (!isFolder) throw error;
    }
  }
  if (isFolder) return resolve(reference);
  throw new MayflyError("unknown_run", `${reference} is not a folder.`, "Name a run's folder, or its id.");
}

async function hashTask(path: string): Promise<string> {
  const refuse = (problem: string) =>
    new MayflyError(
      "bad_arguments",
      `The task "${path}" ${problem}.`,
      "Name the task file that the run must have had.",
    );
  return sha256(await readGiven(path, MAX_TASK_BYTES, refuse));
}

async function checkBase(repository: string, { base }: Receipt, expected: string | undefined): Promise<Problem[]> {
  if (expected === undefined || (base !== null && (await isAncestor(repository, base, expected)))) return [];
  const message = `The run started from ${base ?? "no commit"}, which is not in the history of ${expected}, so the branch has commits that this receipt does not cover. In a shallow clone, fetch the whole history first.`;
  return [{ code: "wrong_base", message }];
}

type Judge = (finding: Finding, source: string) => Promise<Verification>;

/** One receipt that meets every requirement is enough, so a bad one that someone pushed beside it does no harm. */
async function verifyCommit(
  repository: string,
  commit: string,
  keys: PublicKey[],
  judge: Judge,
): Promise<Verification> {
  const problems: Problem[] = [];
  for await (const { ref, envelope } of findReceipts(repository, commit, MAX_RECEIPT_BYTES)) {
    const verification = await judge(checkEnvelope(envelope ?? Buffer.alloc(0), keys), ref);
    if (verification.ok) return verification;
    const run = ref.slice(`${RECEIPT_REFS}/${commit}/`.length);
    problems.push(...verification.problems.map(({ code, message }) => ({ code, message: `Run ${run}: ${message}` })));
  }
  if (problems.length === 0) {
    const fetch = `git fetch origin '${RECEIPT_REFS}/${commit}/*:${RECEIPT_REFS}/${commit}/*'`;
    const message = `This repository has no receipt for ${commit}. A clone does not bring them; run: ${fetch}`;
    problems.push({ code: "receipt_missing", message });
  }
  return { version: 1, ok: false, source: null, keyId: null, problems, receipt: null };
}

/** Checks a run's folder or a commit's receipts, offline. It rejects only for bad options; a bad record is a value. */
export async function verifyEvidence(options: VerifyOptions): Promise<Verification> {
  const home = resolve(options.home ?? findPlaces().home);
  const repository = resolve(options.repository ?? ".");
  const dir = options.run === undefined ? undefined : locateRun(home, options.run);
  const commit = options.commit === undefined ? undefined : await resolveCommit(repository, options.commit);
  const base = options.base === undefined ? undefined : await resolveCommit(repository, options.base);
  const taskSha256 = options.task === undefined ? undefined : await hashTask(options.task);

  const judge: Judge = async ({ receipt, keyId, problems: found }, source) => {
    const problems = [...found];
    if (receipt) {
      problems.push(...checkRequirements(receipt, { ...options, commit, taskSha256 }));
      problems.push(...(await checkBase(repository, receipt, base)));
    }
    return { version: 1, ok: receipt !== null && problems.length === 0, source, keyId, problems, receipt };
  };
  if (dir !== undefined) return judge(await checkFolder(dir, await trustedKeys(options, home, dir)), dir);
  if (commit !== undefined) return verifyCommit(repository, commit, await trustedKeys(options, home, dir), judge);
  throw new MayflyError("bad_arguments", "There is nothing to verify.", "Name a run or its folder, or pass --commit.");
}
