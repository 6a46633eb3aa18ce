import { createHash, createHmac } from "node:crypto";
import { SignatureV4 } from "@smithy/signature-v4";
import type { AwsKeys } from "./keys.js";

type Data = string | ArrayBuffer | ArrayBufferView;
const bytesOf = (data: Data) =>
  typeof data === "string" || data instanceof Uint8Array ? data : new Uint8Array("buffer" in data ? data.buffer : data);

/** In the form that the signer takes. */
class Sha256 {
  readonly #hash;
  constructor(key?: Data) {
    this.#hash = key === undefined ? createHash("sha256") : createHmac("sha256", bytesOf(key));
  }
  update(data: Data): void {
    this.#hash.update(bytesOf(data));
  }
  async digest(): Promise<Uint8Array> {
    return this.#hash.digest();
  }
}

export const sha256Of = (data: string | Buffer): string => createHash("sha256").update(data).digest("hex");

/** `service` is the name in a signature's scope. S3 alone signs a path just as it is sent. */
export const signerFor = (credentials: AwsKeys, service: string, region: string): SignatureV4 =>
  new SignatureV4({
    credentials,
    service,
    region,
    sha256: Sha256,
    uriEscapePath: service !== "s3",
    applyChecksum: false,
  });
