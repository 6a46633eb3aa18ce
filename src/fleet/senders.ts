// Whose requests a worker takes, and whom each one speaks for.
import type { PublicKey } from "../attest/receipt/keys.js";
import { parsePublicKeys } from "../attest/receipt/public-keys.js";
import { MayflyError } from "../base/errors.js";
import type { Identity } from "../journal/identity.js";
import { readSmallFile } from "../spec/document.js";
import { type Fleet, trustedKeys } from "./fleet.js";

const ISSUER = "mayfly:fleet.senders";
const REMEDY =
  "Write a line such as `# alice@example.com`, and below it what `mayfly key show` prints for that person.";

export interface Sender {
  readonly key: PublicKey;
  /** Absent for a worker's or a server's key, whose word on who is asking is taken. */
  readonly identity?: Identity;
}

/** The operator names each key, so nobody chooses what they are called. Keys under one name are one person's. */
export function parseSenders(text: string, origin: string): Sender[] {
  const keys = parsePublicKeys(text, origin);
  const before = text.split(/^-----BEGIN PUBLIC KEY-----/m);
  return keys.map((key, index) => {
    const name = /^# *(\P{C}{1,200})$/u.exec(before[index]?.split("\n").at(-2)?.trim() ?? "")?.[1];
    if (name !== undefined) return { key, identity: { issuer: ISSUER, subject: name.toLowerCase(), name } };
    throw new MayflyError("bad_key", `Key ${index + 1} in ${origin} has no name on the line above it.`, REMEDY);
  });
}

export const listedSenders = ({ senders }: Fleet["settings"]): Sender[] =>
  senders === undefined ? [] : parseSenders(readSmallFile(senders, "bad_key", REMEDY).toString(), senders);

/** Read at each use. A key that is in both files is only a person's. */
export const findSender = (fleet: Pick<Fleet, "places" | "settings">, keyId: string): Sender | undefined =>
  [...listedSenders(fleet.settings), ...trustedKeys(fleet).map((key) => ({ key }))].find(({ key }) => key.id === keyId);
