import { readUrl } from "../../../../policy/rule-kinds/kubernetes-urls.js";
import { tokensOf } from "../../headers.js";
import { type Denial, deny, isDenial, type Request } from "../../messages.js";
import type { OpenHttpProtocol } from "../http-protocol.js";
import { jsonReply } from "../json-reply.js";

/** `x-remote-*` is how a front proxy names the user. */
const OTHER_IDENTITY = /^(impersonate|x[-_]remote)[-_]/;
const REASONS: Readonly<Record<number, string>> = {
  400: "BadRequest",
  403: "Forbidden",
  429: "TooManyRequests",
};

/** Clients show a `Status` as they show the server's own refusals. */
const statusReply = (code: number, message: string) =>
  jsonReply(code, {
    kind: "Status",
    apiVersion: "v1",
    metadata: {},
    status: "Failure",
    message,
    reason: REASONS[code],
    code,
  });

function checkIdentity({ headers }: Request): Denial | undefined {
  const [name] = headers.find(([each]) => OTHER_IDENTITY.test(each)) ?? [];
  if (name) return deny(`${name} would act as another user, which no rule can allow`);
  const hasToken = tokensOf(headers, "sec-websocket-protocol").some((each) => each.includes("bearer.authorization"));
  return hasToken ? deny("a token in a WebSocket's subprotocol is never allowed") : undefined;
}

/** Bodies pass unread in both directions: they may be protobuf, and a watch never ends. */
export const openKubernetes: OpenHttpProtocol = () => async (request, call) => {
  call.wordErrors(statusReply);
  const meaning = readUrl(request.method, request.path, request.query);
  if (typeof meaning === "string") return deny(meaning);
  const rule = call.decide(meaning);
  if (isDenial(rule)) return rule;
  return checkIdentity(request) ?? call.send(request, rule);
};
