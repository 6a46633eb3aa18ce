import type { ModelEvent, Quote, Reservation } from "../../core/event-types/models.js";
import type { Recorder } from "../../core/events.js";
import { valuesOf, without } from "../headers.js";
import { type Body, type Denial, deny, isDenial, type Reply, type Request } from "../messages.js";
import { limitOutput } from "./apis.js";
import { BufferPool, type Claim, readCall } from "./bodies.js";
import { type Cost, costOf, quoteFor } from "./costs.js";
import { Fingerprints } from "./fingerprints.js";
import { isObject, isSet, type JsonObject } from "./json.js";
import { isCapped } from "./ledger.js";
import type { MeterOptions } from "./meter.js";
import { findPrice, type Price, promptTokensOf } from "./prices.js";
import { estimateTokens, PromptSizes } from "./prompt-sizes.js";
import { type Reading, readRequest } from "./reading.js";
import { denyDisguised, denyHosted, denyUnbounded, denyUnknown, MalformedCall } from "./refusals.js";
import type { CallRoute } from "./routes.js";
import { type Bill, watchReply } from "./watch-reply.js";

/** The window that a beta header can open, whatever the model's usual one. */
const EXTENDED_WINDOW_TOKENS = 1_000_000;
/** The one error that no SDK or agent retries. */
const OUT_OF_BUDGET_STATUS = 400;

interface Exchange {
  readonly route: CallRoute;
  readonly request: Request;
  readonly signal: AbortSignal;
  readonly record: Recorder<ModelEvent>;
  send(request: Request): Promise<Reply | Denial>;
}

interface Admitted extends Exchange {
  readonly call: JsonObject;
  readonly reading: Reading;
  readonly price: Price | undefined;
  readonly claim: Claim;
}

/** The host gets the body as it was parsed here, so that no second reading of the bytes exists. */
function rewritten(request: Request, call: JsonObject, onSending = () => {}): Request {
  const bytes = Buffer.from(JSON.stringify(call));
  const body: Body = {
    *[Symbol.iterator]() {
      onSending();
      yield bytes;
    },
  };
  const own = [
    ["content-type", "application/json"],
    ["content-length", String(bytes.length)],
    ["accept-encoding", "identity"],
  ] as const;
  const others = without(request.headers, "content-encoding", ...own.map(([name]) => name));
  return { ...request, headers: [...others, ...own], body };
}

/** Takes a run's model calls: reads each, judges it, reserves its worst case, forwards it and settles. */
export class CallDesk {
  readonly #buffers = new BufferPool();
  readonly #fingerprints = new Fingerprints();
  readonly #sizes = new PromptSizes();
  #calls = 0;

  constructor(private readonly options: MeterOptions) {}

  async serve(exchange: Exchange): Promise<Reply | Denial> {
    const { route, request, send, signal } = exchange;
    const claim = this.#buffers.open(signal);
    const body = await readCall(request, route.isCertain, claim);
    if (isDenial(body)) return body;
    if ("other" in body) return send({ ...request, body: [body.other] });
    if (!route.isPathPlain) return denyDisguised();

    const { call } = body;
    this.#pinDefaults(exchange, call);
    let reading: Reading;
    try {
      reading = readRequest(route, request, call, this.#fingerprints.forNextRequest());
    } catch (error) {
      if (error instanceof MalformedCall) return deny(`this model call is malformed: ${error.message}`, 400);
      throw error;
    }
    const ungranted = this.#checkReach(reading);
    if (ungranted) return ungranted;
    if (route.purpose === "count") return send(rewritten(request, call));

    const price = findPrice(this.options.config, request.host, reading.model, reading.tier);
    const quote = this.#checkBounds(reading, price) ?? this.#quote(request, reading, price);
    if (isDenial(quote)) return quote;
    const reservation = await this.options.ledger.reserve(quote, signal);
    if ("shortfall" in reservation) {
      const why = quote.isLoose ? "only the context window bounds a PDF or stored input, so " : "";
      return deny(why + reservation.shortfall, OUT_OF_BUDGET_STATUS);
    }
    return this.#forward({ ...exchange, call, reading, price, claim }, reservation);
  }

  /** Where a provider's default would store the call, hide its usage or raise its price. */
  #pinDefaults({ route, request }: Exchange, call: JsonObject): void {
    const { providerTools, ledger } = this.options;
    if (route.purpose !== "generate" || route.api === "messages") return;
    if (route.api === "responses" && !providerTools.includes("files")) call.store ??= false;
    if (route.api === "chat" && isSet(call.stream)) {
      call.stream_options = { ...(isObject(call.stream_options) && call.stream_options), include_usage: true };
    }
    const followsProject = (call.service_tier ?? "auto") === "auto" && request.host.endsWith("api.openai.com");
    if (followsProject && ledger.caps.usd !== undefined) call.service_tier = "default";
  }

  #firstUnknown(names: Iterable<string>): string | undefined {
    return [...names].find((name) => !this.options.config?.harmless?.includes(name));
  }

  #checkReach({ survey }: Reading): Denial | undefined {
    for (const [tool, what] of survey.needs) {
      if (!this.options.providerTools.includes(tool)) return denyHosted(what, tool);
    }
    const unknown = this.#firstUnknown(survey.unknownTools);
    return unknown === undefined ? undefined : denyUnknown("tool type", unknown);
  }

  #checkBounds({ survey, unknownFields, model, tier }: Reading, price: Price | undefined): Denial | undefined {
    const { ledger } = this.options;
    if (!isCapped(ledger)) return undefined;
    if (survey.unbounded !== undefined) return denyUnbounded(survey.unbounded);
    const unknown = this.#firstUnknown(unknownFields);
    if (unknown !== undefined) return denyUnknown("field", unknown);
    if (price || ledger.caps.usd === undefined) return undefined;
    const name = JSON.stringify(model);
    if (tier !== undefined) return deny(`the run has budget.usd, and ${name} has no price in the ${tier} tier`);
    const suggestion = `give ${name} a price under models.prices in the config`;
    return { ...deny(`the run has budget.usd, and the model ${name} has no price`), suggestion };
  }

  #quote({ headers }: Request, reading: Reading, price: Price | undefined): Quote | Denial {
    const bound = this.#sizes.bound(reading.prompt);
    if (Number.isFinite(bound)) return quoteFor(reading, price, bound, false);
    if (!isCapped(this.options.ledger)) return quoteFor(reading, price, estimateTokens(reading.prompt), true);
    if (price?.contextWindow === undefined)
      return denyUnbounded("a PDF or stored input, in an unknown context window,");
    const isExtended = valuesOf(headers, "anthropic-beta").some((betas) => /context-1m/i.test(betas));
    return quoteFor(reading, price, Math.max(price.contextWindow, isExtended ? EXTENDED_WINDOW_TOKENS : 0), true);
  }

  async #forward(admitted: Admitted, reservation: Reservation): Promise<Reply | Denial> {
    const { route, request, send, signal, record, call, reading, claim } = admitted;
    const { ledger } = this.options;
    const { worst, outputLimit } = reservation;
    const facts = { call: ++this.#calls, host: request.host, model: reading.model };
    // Until its body leaves, a call has cost nothing.
    let bill = (): Bill => "free";
    let isSettled = false;
    const settle = () => {
      if (isSettled) return;
      isSettled = true;
      const shown = bill();
      const cost = this.#costOf(admitted, shown, reservation);
      reservation.settle(cost);
      try {
        record({ type: "model.usage", ...facts, ...cost, estimated: shown === "unknown", committed: ledger.committed });
      } catch {
        // The recorder has already stopped the run, and the reservation stands in the journal.
      }
    };
    const onSending = () => {
      signal.throwIfAborted();
      bill = () => "unknown";
    };

    try {
      const lowered = outputLimit < reading.output.mostOutput && { outputLoweredTo: outputLimit };
      record({ type: "model.reserved", ...facts, ...worst, ...lowered, committed: ledger.committed });
      signal.throwIfAborted();
      signal.addEventListener("abort", settle, { once: true });
      if (isCapped(ledger)) limitOutput(reading.api, call, outputLimit);
      const reply = await send(rewritten(request, call, onSending));
      if (isDenial(reply)) {
        settle();
        return reply;
      }
      const watched = watchReply(reply, { api: route.api, askedForStream: isSet(call.stream), claim, onOver: settle });
      bill = watched.bill;
      // A reply that is not watched has nothing more to tell.
      if (watched.reply === reply) settle();
      return watched.reply;
    } catch (error) {
      settle();
      throw error;
    }
  }

  #costOf({ request, reading, price }: Admitted, bill: Bill, { worst }: Reservation): Cost {
    if (bill === "free") return { tokens: 0, usd: 0 };
    if (bill === "unknown") return { ...worst, ...(!price && { unpriced: true }) };
    const [only, second] = bill.samples;
    if (only && !second) this.#sizes.remember(reading.prompt, promptTokensOf(only.counts));
    const lookUp = (model: string, tier?: string) => findPrice(this.options.config, request.host, model, tier);
    const own = (bill.tier === undefined ? undefined : lookUp(reading.model, bill.tier)) ?? price;
    return costOf(bill, (model) => (model === undefined || model === reading.model ? own : (lookUp(model) ?? own)));
  }
}
