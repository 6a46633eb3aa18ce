// OpenSSH's signatures of files (SSHSIG), as git puts them in a commit.
import { createHash, sign } from "node:crypto";
import ssh2 from "ssh2";
import { withLengths } from "../base/ssh-wire.js";

const [MAGIC, NAMESPACE, HASH] = ["SSHSIG", "git", "sha512"];
const VERSION = Buffer.from([0, 0, 0, 1]);

/** By a key's type: the name of its signatures, and what they hash with. */
const SCHEMES: Readonly<Record<string, readonly [name: string, hash: string | null]>> = {
  "ssh-ed25519": ["ssh-ed25519", null],
  "ssh-rsa": ["rsa-sha2-512", "sha512"],
  "ecdsa-sha2-nistp256": ["ecdsa-sha2-nistp256", "sha256"],
  "ecdsa-sha2-nistp384": ["ecdsa-sha2-nistp384", "sha384"],
  "ecdsa-sha2-nistp521": ["ecdsa-sha2-nistp521", "sha512"],
};

/** As short as it can be, and not negative. */
function asInteger(bytes: Buffer): Buffer {
  const digits = bytes.subarray(bytes.findIndex((byte) => byte !== 0));
  return (digits[0] ?? 0) < 0x80 ? digits : Buffer.concat([Buffer.alloc(1), digits]);
}

const asTwoIntegers = (bytes: Buffer) =>
  withLengths(asInteger(bytes.subarray(0, bytes.length / 2)), asInteger(bytes.subarray(bytes.length / 2)));

/** Gives a function that signs, or says why this text is not a key that can. */
export function readSshSigner(text: string): ((content: Buffer) => string) | string {
  const key = ssh2.utils.parseKey(text.trim());
  if (key instanceof Error) return /passphrase/i.test(key.message) ? "it has a passphrase" : "it is not an SSH key";
  if (!key.isPrivateKey()) return "it is a public key";
  const [name, hash = null] = SCHEMES[key.type] ?? [];
  if (name === undefined) return `keys of the type ${key.type} are not supported`;
  return (content) => {
    const digest = createHash(HASH).update(content).digest();
    const signed = Buffer.concat([Buffer.from(MAGIC), withLengths(NAMESPACE, "", HASH, digest)]);
    const raw = sign(hash, signed, { key: key.getPrivatePEM(), dsaEncoding: "ieee-p1363" });
    const signature = withLengths(name, name.startsWith("ecdsa") ? asTwoIntegers(raw) : raw);
    const blob = Buffer.concat([
      Buffer.from(MAGIC),
      VERSION,
      withLengths(key.getPublicSSH(), NAMESPACE, "", HASH, signature),
    ]);
    const lines = blob.toString("base64").match(/.{1,70}/g) ?? [];
    return ["-----BEGIN SSH SIGNATURE-----", ...lines, "-----END SSH SIGNATURE-----"].join("\n");
  };
}
