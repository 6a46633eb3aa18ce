// AWS credentials travel to a relay as one secret's value.
import { Secret } from "../../base/secret.js";

export interface AwsKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string | undefined;
}

/** No part can hold a line break. */
const SEPARATOR = "\n";

export const packKeys = ({ accessKeyId, secretAccessKey, sessionToken }: AwsKeys): Secret =>
  new Secret([accessKeyId, secretAccessKey, sessionToken].filter(Boolean).join(SEPARATOR));

export function unpackKeys(value: Secret): AwsKeys {
  const [accessKeyId = "", secretAccessKey = "", sessionToken] = value.reveal().split(SEPARATOR);
  return { accessKeyId, secretAccessKey, sessionToken };
}

/** What must be scrubbed: the value, or each of the keys that are packed in it. */
export const partsOf = (value: Secret): Secret[] =>
  value
    .reveal()
    .split(SEPARATOR)
    .map((part) => new Secret(part));
