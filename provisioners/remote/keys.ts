import { createHash } from "node:crypto";
import ssh2 from "ssh2";

export interface KeyPair {
  readonly private: string;
  /** A line of `authorized_keys`. */
  readonly public: string;
}

export const blobOf = (publicKey: string): Buffer => Buffer.from(publicKey.split(" ")[1] ?? "", "base64");

/** As `ssh-keygen -l` prints it. */
export const fingerprintOf = (blob: Buffer): string =>
  `SHA256:${createHash("sha256").update(blob).digest("base64").replace(/=+$/, "")}`;

export function isPrivateKey(text: string): boolean {
  const key = ssh2.utils.parseKey(text);
  return !(key instanceof Error) && key.isPrivateKey();
}

export function generateKeyPair(): KeyPair {
  for (;;) {
    const pair = ssh2.utils.generateKeyPairSync("ed25519");
    // ssh2 drops a public key's leading zero byte, which spoils one pair in 256.
    if (isPrivateKey(pair.private)) return pair;
  }
}
