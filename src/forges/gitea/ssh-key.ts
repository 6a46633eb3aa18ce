import { generateKeyPairSync } from "node:crypto";
import { withLengths } from "../../base/ssh-wire.js";

const KEY_TYPE = "ecdsa-sha2-nistp256";
const POINT_BYTES = 65;

/** P-256, because every OpenSSH reads it as the PEM that Node writes, which is not so for Ed25519. */
export function generateSshKey(): { privateKey: string; publicKey: string } {
  const { privateKey, publicKey } = generateKeyPairSync("ec", {
    namedCurve: "P-256",
    privateKeyEncoding: { type: "sec1", format: "pem" },
    publicKeyEncoding: { type: "spki", format: "der" },
  });
  const blob = withLengths(KEY_TYPE, "nistp256", publicKey.subarray(-POINT_BYTES));
  return { privateKey, publicKey: `${KEY_TYPE} ${blob.toString("base64")}` };
}
