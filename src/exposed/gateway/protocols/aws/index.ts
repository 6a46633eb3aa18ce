// The sandbox signs with a made-up key. The gateway reads the call, judges it, and signs it with the real one.

import { isAwsHost } from "../../../../policy/aws/endpoint.js";
import { effectOf } from "../../../../policy/aws-actions.js";
import { bedrockRegionOf } from "../../../../policy/cloud-models.js";
import type { NetworkRule } from "../../../../policy/network.js";
import { unpackKeys } from "../../../../secrets/aws/keys.js";
import { withHeader } from "../../headers.js";
import { deny, isDenial, Refusal, type Request } from "../../messages.js";
import { scrubStoredObject } from "../../scrub-reply.js";
import type { OpenHttpProtocol } from "../http-protocol.js";
import { jsonReply } from "../json-reply.js";
import { errorReply, withoutHexQuotes } from "./errors.js";
import { type ReadBody, readCall } from "./read-call.js";
import { readScope } from "./scope.js";
import { signRequest } from "./sign.js";

export const openAws: OpenHttpProtocol = ({ credentials }) => {
  /** Looked up at each use, as the keys are replaced before they expire. */
  function secretFor(keyId: string, { host }: Request) {
    const secret = credentials.liveFor(host).find(({ placeholder }) => placeholder === keyId);
    if (!secret || !(secret.isAws || bedrockRegionOf(host)))
      throw new Refusal(
        deny(`the call is signed with a key that is not this run's for ${host}; use $AWS_ACCESS_KEY_ID`),
      );
    // Under a wildcard, a store could take the host's first label for the bucket, and the path's for part of the key.
    if (isAwsHost(host) || secret.hosts.some((named: string) => named === host)) return secret;
    throw new Refusal(deny(`${host} is not AWS's, so the hosts of ${secret.name} must name it exactly`));
  }

  return async (sent, call) => {
    call.wordErrors((status, message) => errorReply(sent, "s3", status, message));
    const scope = readScope(sent);
    call.wordErrors((status, message) => errorReply(sent, scope.signedAs, status, message));
    const { name, isAws } = secretFor(scope.keyId, sent);
    const used = [name];
    // Claude Code asks this at each start, of a host that has no such list, and would earn every run a denial.
    if (sent.method === "GET" && sent.path === "/inference-profiles" && bedrockRegionOf(sent.host)) {
      return jsonReply(200, { inferenceProfileSummaries: [] });
    }
    const read: ReadBody = async (body, maxBytes) => {
      const whole = await call.read(body, maxBytes, "this call to AWS");
      if (isDenial(whole)) throw new Refusal(whole);
      return whole;
    };
    const { request, meaning, implied } = await readCall(sent, scope, read);
    call.note(meaning);
    if (effectOf(meaning.action) === "credentials")
      return deny(`${meaning.action} returns credentials, so no rule can allow it`);
    let asking: NetworkRule | undefined;
    for (const each of implied) {
      const rule = call.decide(each);
      if (isDenial(rule)) return rule;
      if (rule.ask) asking = rule;
    }
    const rule = call.decide(meaning);
    if (isDenial(rule)) return rule;

    // A Bedrock API key is swapped in like any other secret.
    if (!isAws) return call.send(request, asking ?? rule);

    const isS3 = meaning.action.startsWith("s3:");
    const signing: Request["signing"] = {
      holdsStoredData: isS3,
      used,
      async sign(final) {
        const { value } = secretFor(scope.keyId, final);
        const signed = await signRequest(final, scope, unpackKeys(value), read);
        return { request: signed, used, needsScrubbing: !isS3 };
      },
    };
    // A checksum in a reply's header is of the bytes as they were sent.
    const headers = withHeader(request.headers, "accept-encoding", "identity");
    const reply = await call.send({ ...request, headers, signing }, asking ?? rule);
    if (!isS3 || isDenial(reply)) return reply;
    return withoutHexQuotes(scrubStoredObject(reply, credentials.scrubber), read);
  };
};
