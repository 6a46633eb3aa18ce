import type { Meaning } from "../../../policy/meaning.js";
import type { NetworkRule } from "../../../policy/network.js";
import type { Pipeline } from "../exchange.js";
import type { Denial, Reply, Request } from "../messages.js";

/** What a protocol on top of HTTPS may do with one request. */
export interface ProtocolCall {
  /** Aborts when the client has gone or the exchange is over. */
  readonly signal: AbortSignal;
  /** Judges a meaning, and journals it as this request's. Of several, the last is journalled. */
  decide(meaning: Meaning): NetworkRule | Denial;
  /** Judges without journalling, as for the items of a list. */
  allows(meaning: Meaning): boolean;
  /** Journals the meaning of a request that the protocol itself refuses. */
  note(meaning: Meaning): void;
  /** From now on, any denial or failure of this request is answered so. */
  wordErrors(errorReply: (status: number, message: string) => Reply): void;
  /** Holds a whole body in memory. `what` names it in a denial. */
  read(body: Request["body"], maxBytes: number, what: string): Promise<Buffer | Denial>;
  /** Counts bytes as held until the exchange is over, if there is room. A negative number gives some back. */
  hold(bytes: number): boolean;
  /** Asks a person if the rule says so, meters, adds credentials, sends, and scrubs the reply. */
  send(request: Request, rule: NetworkRule): Promise<Reply | Denial>;
  /** Sends a request of the gateway's own, which gets its own event. The reply lasts only until `use` settles. */
  sendOwn<Result>(request: Request, meaning: Meaning, use: (reply: Reply) => Promise<Result>): Promise<Result | Denial>;
}

/** Serves one request to a host and port that some rule of the protocol names. It may throw a `Refusal`. */
export type ServeHttp = (request: Request, call: ProtocolCall) => Promise<Reply | Denial>;

/** Called once in a phase, at the protocol's first request. */
export type OpenHttpProtocol = (pipeline: Pipeline) => ServeHttp;
