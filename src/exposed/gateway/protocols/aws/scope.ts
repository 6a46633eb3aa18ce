import { bedrockRegionOf } from "../../../../policy/cloud-models.js";
import { valuesOf } from "../../headers.js";
import { deny, Refusal, type Request } from "../../messages.js";

/** What a signature says it is for. The signature itself proves nothing, as the sandbox knows its made-up key. */
export interface Scope {
  readonly keyId: string;
  readonly region: string;
  readonly signedAs: string;
}

const SIGNATURE =
  /^AWS4-HMAC-SHA256 +Credential=(\w{1,128})\/\d{8}\/([a-z0-9-]{1,32})\/([\w-]{1,64})\/aws4_request, ?SignedHeaders=[^ ,]+, ?Signature=[0-9a-f]{64}$/;

/** Throws a `Refusal`. */
export function readScope({ host, headers }: Request): Scope {
  const authorization = valuesOf(headers, "authorization").join("\n");
  const [, keyId, region, signedAs] = SIGNATURE.exec(authorization) ?? [];
  if (keyId && region && signedAs) return { keyId, region, signedAs };
  // Bedrock's clients take a key of their own in this form, which leaves AWS_ACCESS_KEY_ID to the agent's commands.
  const [bearer, bedrockRegion] = [/^Bearer (\w{1,128})$/.exec(authorization)?.[1], bedrockRegionOf(host)];
  if (bearer && bedrockRegion) return { keyId: bearer, region: bedrockRegion, signedAs: "bedrock" };
  const isMultiRegion = authorization.startsWith("AWS4-ECDSA");
  throw new Refusal(
    deny(
      isMultiRegion
        ? "a SigV4A signature names no one region; call a regional endpoint"
        : "a call to AWS must have a SigV4 authorization header, made with $AWS_ACCESS_KEY_ID; a presigned URL is never signed again",
    ),
  );
}
