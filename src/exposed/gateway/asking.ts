// Holds what an `ask` rule matches until a person has answered.
import { isUtf8 } from "node:buffer";
import { formatBytes } from "../../base/units.js";
import { formatMeaning, type Meaning } from "../../policy/meaning.js";
import { DEFAULT_PORTS, type NetworkRule } from "../../policy/network.js";
import type { Audit } from "./audit.js";
import { MAX_HELD_BYTES } from "./limits.js";
import { deny, Refusal, type Request } from "./messages.js";

export interface Held {
  readonly host: string;
  /** Of the rule. */
  readonly origin: string;
  /** One line, which is journalled. */
  readonly summary: string;
  /** All that would be sent. */
  readonly text: string;
}

/** The way to a person, through the supervisor. */
export interface Asker {
  /** Gives why it may not be sent, or nothing if it may. The signal withdraws the question. */
  askToSend?(held: Held, signal: AbortSignal): Promise<string | undefined>;
  /** Present only while someone is at a terminal. When it gives true, the policy has the new rule. */
  askForHost?: ((place: Pick<Request, "host" | "protocol" | "port">) => Promise<boolean>) | undefined;
}

export interface Asking {
  readonly asker: Asker | undefined;
  readonly audit: Audit;
}

/** So that the journal does not count as allowed what nobody approved. */
export const WITHDRAWN = deny("it was withdrawn before anyone had answered");

export const tooLargeToShow = (what: string, { origin }: NetworkRule): Refusal =>
  new Refusal(deny(`${origin} asks a person, who cannot be shown ${what} of over ${formatBytes(MAX_HELD_BYTES)}`, 413));

export const showBytes = (bytes: Buffer): string =>
  isUtf8(bytes)
    ? bytes.toString()
    : `[${bytes.length} bytes that are not text, in base64]\n${bytes.toString("base64")}`;

/** Resolves once a person has said yes. Otherwise it rejects with a `Refusal`. */
export async function hold(
  { asker, audit }: Asking,
  { origin }: NetworkRule,
  { host, summary, text }: Omit<Held, "origin">,
  signal: AbortSignal,
): Promise<void> {
  signal.throwIfAborted();
  if (!asker?.askToSend) throw new Refusal(deny(`${origin} asks a person, and there is none to ask`));
  const held = { host, origin: audit.clean(origin), summary: audit.clean(summary), text: audit.redact(text) };
  const refusal = await asker.askToSend(held, signal);
  if (refusal !== undefined) throw new Refusal(deny(refusal));
  signal.throwIfAborted();
}

async function readWhole({ body, isWebSocket }: Request, rule: NetworkRule): Promise<Buffer | undefined> {
  if (body === undefined || isWebSocket) return undefined;
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    // What is left is read and dropped, as a client that is cut off in mid-upload never sees the reason.
    if (bytes <= MAX_HELD_BYTES) chunks.push(chunk);
    else if (bytes > 64 * MAX_HELD_BYTES) break;
  }
  if (bytes > MAX_HELD_BYTES) throw tooLargeToShow("a body", rule);
  return Buffer.concat(chunks);
}

interface Matched {
  readonly request: Request;
  readonly rule: NetworkRule;
  /** The names of those whose placeholders it holds. */
  readonly secrets: readonly string[];
  readonly meaning: Meaning | undefined;
}

/** Gives the request to send, whose body is the very bytes that the person saw. Its trailers are dropped. */
export async function holdRequest(
  asking: Asking,
  { request, rule, secrets, meaning }: Matched,
  signal: AbortSignal,
): Promise<Request> {
  const { method, protocol, host, port, path, query, headers, isWebSocket } = request;
  const body = await readWhole(request, rule);
  const line = `${method} ${protocol}://${host}${port === DEFAULT_PORTS[protocol] ? "" : `:${port}`}${path}`;
  const notes = [
    isWebSocket && "a WebSocket whose messages are not shown",
    secrets.length > 0 && `with ${secrets.join(" and ")}`,
  ];
  const head = [line + query, ...headers.map(([name, value]) => `${name}: ${value}`)].join("\n");
  const text = body?.length ? `${head}\n\n${showBytes(body)}` : head;
  await hold(
    asking,
    rule,
    {
      host,
      summary: [meaning ? `${formatMeaning(meaning)} on ${host}` : line, ...notes].filter(Boolean).join(", "),
      text,
    },
    signal,
  );
  return { ...request, body: body ? [body] : request.body, rewritten: request.rewritten ?? { onSending() {} } };
}
