import { type Clock, monotonicClock } from "../../../base/clock.js";
import type { Quote } from "../../../journal/events/models.js";
import { isFirstParty } from "../../../policy/model-hosts.js";
import { findPrice, guessPrice, type Price, promptTokensOf } from "../../../spec/prices/prices.js";
import { BufferPool, type Claim } from "../buffer-pool.js";
import { valuesOf } from "../headers.js";
import { type Denial, deny, isDenial, Refusal, type Reply, type Request, textReply } from "../messages.js";
import { APIS, limitOutput } from "./apis.js";
import { readCall, withJsonBody } from "./bodies.js";
import { type Cost, costOf, costOfUnfinished, quoteFor } from "./costs.js";
import { countTokens } from "./count-tokens.js";
import { type FieldVerdicts, judgeFields } from "./fields.js";
import { Fingerprints } from "./fingerprints.js";
import { readGeminiCall } from "./gemini/call.js";
import { HostHealth } from "./host-health.js";
import { isObject, isSet, type JsonObject } from "./json.js";
import { type Hold, isCapChosen, isCapped, tell } from "./ledger.js";
import { MAX_BUFFERED_BYTES, MAX_JOURNALLED_FIELDS, MAX_OUTAGE_WAIT_MS } from "./limits.js";
import type { MeterOptions } from "./meter.js";
import { holdOpening, type Try, waitOut } from "./outages.js";
import { PaidFailures } from "./paid-failures.js";
import { estimateTokens, PromptSizes } from "./prompt-sizes.js";
import { type Reading, readRequest } from "./reading.js";
import { denyDisguised, denyHosted, denyUnbounded, denyUnknown, MalformedCall } from "./refusals.js";
import type { CallRoute } from "./routes.js";
import type { Usage } from "./usage.js";
import { type Bill, blameFor, type Shown, watchReply } from "./watch-reply.js";

/** The window that a beta header can open, whatever the model's usual one. */
const EXTENDED_WINDOW_TOKENS = 1_000_000;
/** The one error that no SDK or agent retries. */
const OUT_OF_BUDGET_STATUS = 400;
/** How soon a waiting call notices that another has got through. */
const RECHECK_MS = 1000;

interface Exchange {
  readonly route: CallRoute;
  readonly request: Request;
  readonly signal: AbortSignal;
  send(request: Request): Promise<Reply | Denial>;
}

interface Read extends Exchange {
  readonly call: JsonObject;
  readonly reading: Reading;
  readonly fields: FieldVerdicts;
  readonly price: Price | undefined;
  readonly claim: Claim;
  /** When the client must have an answer, after all the waits for its host. */
  readonly deadlineMs: number;
}

interface Admitted extends Read {
  readonly quote: Quote;
}

const final = <Result>(result: Result): Try<Result> => ({ result: () => result });

const modelKeyOf = ({ request, reading }: Read) => `${request.host} ${reading.model}`;

/** In a form that clients retry. */
function stillFailing({ host }: Request): Reply {
  const reply = textReply(
    503,
    `${host} keeps failing and each try may be billed, so Mayfly is waiting to try again.\n`,
  );
  return { ...reply, headers: [...reply.headers, ["retry-after", "1"]] };
}

/** Takes a phase's model calls: reads each, judges it, reserves its worst case, forwards it and settles. */
export class ModelCalls {
  readonly #buffers = new BufferPool(MAX_BUFFERED_BYTES);
  readonly #fingerprints = new Fingerprints();
  readonly #sizes = new PromptSizes();
  readonly #hosts = new HostHealth();
  readonly #paidFailures = new PaidFailures();
  readonly #clock: Clock;

  constructor(private readonly options: MeterOptions) {
    this.#clock = options.clock ?? monotonicClock;
  }

  async serve(exchange: Exchange): Promise<Reply | Denial> {
    const { route, request, send, signal } = exchange;
    const claim = this.#buffers.open(signal);
    const body = await readCall(request, route.isCertain, claim);
    if (isDenial(body)) return body;
    if ("other" in body) return send({ ...request, body: [body.other] });
    if (!route.isPathPlain) return denyDisguised();

    const { call } = body;
    let fields: FieldVerdicts;
    let reading: Reading;
    try {
      ({ fields, reading } = this.#read(exchange, call));
    } catch (error) {
      if (error instanceof MalformedCall) return deny(`this model call is malformed: ${error.message}`, 400);
      throw error;
    }
    const ungranted = this.#checkReach(reading, fields);
    if (ungranted) return ungranted;
    if (route.purpose === "count") return send(withJsonBody(request, call));

    const price = this.#priceOf(request, reading.model, reading.tier);
    const deadlineMs = this.#clock.nowMs() + MAX_OUTAGE_WAIT_MS;
    const read = { ...exchange, call, reading, fields, price, claim, deadlineMs };
    const quote = this.#checkBounds(read) ?? (await this.#quote(read));
    if (isDenial(quote)) return quote;
    const delayMs = reading.api.waitsOutOutages ? this.#hosts.pauseMs(request.host) : 0;
    if (delayMs > 0) {
      this.#noteWait(request.host, "a stream that stopped halfway", delayMs);
      await this.#clock.sleep(delayMs, signal);
    }
    return this.#waitOut(read, () => this.#try({ ...read, quote }));
  }

  /** Also brings the call to the form in which it is sent. Throws `MalformedCall`. */
  #read(exchange: Exchange, call: JsonObject): Pick<Read, "fields" | "reading"> {
    const { route, request } = exchange;
    const rules = {
      harmless: this.options.config?.harmless ?? [],
      isCapped: isCapped(this.options.ledger),
      isFirstParty: isFirstParty(request.host),
    };
    const take = this.#fingerprints.forNextRequest();
    if (route.api === "gemini") return readGeminiCall(route, request, call, rules, take);
    const fields = judgeFields(APIS[route.api], call, rules);
    for (const name of fields.dropped) delete call[name];
    this.#pinDefaults(exchange, call);
    return { fields, reading: readRequest(route, request, call, take) };
  }

  #noteWait(host: string, cause: string, delayMs: number): void {
    tell(this.options.ledger.record({ type: "model.waiting", host, cause, delayMs }));
  }

  #waitOut<Result>({ request: { host }, signal, deadlineMs }: Read, attempt: () => Promise<Try<Result>>) {
    return waitOut(attempt, {
      clock: this.#clock,
      signal,
      deadlineMs,
      onWait: ({ cause }, delayMs) => this.#noteWait(host, cause, delayMs),
    });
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

  #priceOf({ host }: Request, model: string, tier?: string): Price | undefined {
    const { config, isUsdDefault } = this.options;
    return findPrice(config, host, model, tier) ?? (isUsdDefault ? guessPrice(config, host, model, tier) : undefined);
  }

  #firstUnknown(names: Iterable<string>): string | undefined {
    return [...names].find((name) => !this.options.config?.harmless?.includes(name));
  }

  #checkReach({ survey }: Reading, { billsAnother }: FieldVerdicts): Denial | undefined {
    if (billsAnother) return deny("billing_policy would send the bill to someone other than the key's owner");
    for (const [tool, what] of survey.needs) {
      if (!this.options.providerTools.includes(tool)) return denyHosted(what, tool);
    }
    const field = this.#firstUnknown(survey.unknownFields);
    if (field !== undefined) return denyUnknown("field", field);
    const unknown = this.#firstUnknown(survey.unknownTools);
    return unknown === undefined ? undefined : denyUnknown("tool type", unknown);
  }

  #checkBounds({ reading, fields, price }: Read): Denial | undefined {
    const { survey, unknownParameters, model, tier } = reading;
    const { ledger } = this.options;
    if (!isCapped(ledger)) return undefined;
    const hosted = isCapChosen(this.options) ? survey.unboundedHosted : undefined;
    const unbounded = hosted ?? survey.unbounded ?? (fields.costly && `the field ${fields.costly}`);
    if (unbounded !== undefined) return denyUnbounded(unbounded, isCapChosen(this.options));
    const unknown = this.#firstUnknown(unknownParameters);
    if (unknown !== undefined) return denyUnknown("query parameter", unknown);
    if (price || ledger.caps.usd === undefined) return undefined;
    const name = JSON.stringify(model);
    if (tier !== undefined) return deny(`the run has budget.usd, and ${name} has no price in the ${tier} tier`);
    const suggestion = `give ${name} a price under models.prices in the config`;
    return { ...deny(`the run has budget.usd, and the model ${name} has no price`), suggestion };
  }

  async #quote(read: Read): Promise<Quote | Denial> {
    const { request, send, call, reading, price } = read;
    const { api, prompt, survey } = reading;
    const bound = this.#sizes.bound(prompt);
    if (Number.isFinite(bound)) return quoteFor(reading, price, bound, false);
    if (!isCapped(this.options.ledger)) return quoteFor(reading, price, estimateTokens(prompt), true);
    // What is fetched or stored could change between the count and the call.
    const counted = survey.needs.size === 0 && (await this.#waitOut(read, () => countTokens(api, request, call, send)));
    if (counted) return quoteFor(reading, price, counted + prompt.overheadTokens, false);

    const window = price?.contextWindow ?? (isCapChosen(this.options) ? undefined : EXTENDED_WINDOW_TOKENS);
    if (window === undefined) return denyUnbounded("a PDF or stored input, in an unknown context window,", true);
    const isExtended = valuesOf(request.headers, "anthropic-beta").some((betas) => /context-1m/i.test(betas));
    return quoteFor(reading, price, Math.max(window, isExtended ? EXTENDED_WINDOW_TOKENS : 0), true);
  }

  /** Each try has its own reservation, so a call that waits holds none. */
  async #try(admitted: Admitted): Promise<Try<Reply | Denial>> {
    const { request, quote, signal } = admitted;
    const model = modelKeyOf(admitted);
    while (await this.#waitAfterPaidFailure(admitted)) {
      const reservation = await this.options.ledger.reserve(quote, signal);
      if ("shortfall" in reservation) {
        const why = quote.isLoose
          ? "only the context window bounds stored input, or a PDF that was not counted, so "
          : "";
        return final(deny(why + reservation.shortfall, OUT_OF_BUDGET_STATUS));
      }
      // The call that it queued behind may have failed meanwhile.
      if (!this.#paidFailures.admit(model, this.#clock.nowMs())) {
        tell(this.options.ledger.settle(reservation.id, undefined));
        continue;
      }
      const { outage, result } = await this.#forward(admitted, reservation);
      const retryAfterMs = Math.max(outage?.retryAfterMs ?? 0, this.#paidFailures.delayMs(model, this.#clock.nowMs()));
      return { outage: outage && { ...outage, retryAfterMs }, result };
    }
    return final(stillFailing(request));
  }

  /** Whether the wait ended before the call's deadline. */
  async #waitAfterPaidFailure(read: Read): Promise<boolean> {
    const { request, signal, deadlineMs } = read;
    const leftMs = () => this.#paidFailures.delayMs(modelKeyOf(read), this.#clock.nowMs());
    const delayMs = leftMs();
    if (delayMs > 0) this.#noteWait(request.host, "a try that may be billed", delayMs);
    while (leftMs() > 0) {
      signal.throwIfAborted();
      if (this.#clock.nowMs() >= deadlineMs) return false;
      await this.#clock.sleep(Math.min(leftMs(), RECHECK_MS), signal);
    }
    return true;
  }

  async #forward(admitted: Admitted, reservation: Hold): Promise<Try<Reply | Denial>> {
    const { route, request, send, signal, reading, fields, claim } = admitted;
    const { ledger } = this.options;
    const { id, outputLimit } = reservation;
    const startedMs = this.#clock.nowMs();
    // Until its body leaves, a call has cost nothing.
    let bill = (): Bill => "free";
    let hasLeft = false;
    let watched: (Shown & { readonly reply: Reply }) | undefined;
    let isSettled = false;
    const settle = () => {
      if (isSettled) return;
      isSettled = true;
      const shown = bill();
      this.#hosts.note(request.host, shown);
      const cost = this.#costOf(admitted, shown, reservation, this.#clock.nowMs() - startedMs);
      const model = modelKeyOf(admitted);
      // Claude Code spaces out its own tries after an overload, which costs only the input that was reported.
      const isPaid = cost.estimated || (cost.tokens > 0 && reading.api.waitsOutOutages);
      if (watched?.hasOutput()) this.#paidFailures.noteOutput(model);
      else if (isPaid && !signal.aborted) this.#paidFailures.noteFailure(model, startedMs, this.#clock.nowMs());
      else this.#paidFailures.noteOtherEnd(model, startedMs);
      tell(ledger.settle(id, { type: "model.usage", ...cost }));
    };
    const onSending = () => {
      signal.throwIfAborted();
      hasLeft = true;
      bill = () => "unknown";
    };

    try {
      const lowered = outputLimit < reading.output.mostOutput && { outputLoweredTo: outputLimit };
      const names = fields.dropped.slice(0, MAX_JOURNALLED_FIELDS).map((name) => name.slice(0, 80));
      const dropped = names.length > 0 && { droppedFields: names };
      await ledger.announce(id, {
        type: "model.reserved",
        host: request.host,
        model: reading.model,
        ...lowered,
        ...dropped,
      });
    } catch (error) {
      settle();
      throw error;
    }
    try {
      signal.throwIfAborted();
      signal.addEventListener("abort", settle, { once: true });
      const call = { ...admitted.call };
      if (isCapped(ledger)) limitOutput(reading.api, call, outputLimit);
      const reply = await send(withJsonBody(request, call, onSending));
      if (isDenial(reply)) {
        settle();
        return final(reply);
      }
      watched = watchReply(reply, { api: route.api, askedForStream: reading.isStreamed, claim, onOver: settle });
      bill = watched.bill;
      // A reply that is not watched has nothing more to tell.
      if (watched.reply === reply) settle();
      return route.isCertain && reading.api.waitsOutOutages
        ? await holdOpening(watched.reply, watched)
        : final(watched.reply);
    } catch (error) {
      const endedBy = blameFor(error);
      if (hasLeft && reading.isStreamed && endedBy !== "client") bill = () => ({ endedBy });
      settle();
      const mayPass = hasLeft ? endedBy !== "client" : !(error instanceof Refusal);
      if (!mayPass || !reading.api.waitsOutOutages || !this.#hosts.hasServed(request.host)) throw error;
      return {
        outage: { cause: "no answer" },
        result() {
          throw error;
        },
      };
    }
  }

  #costOf(admitted: Admitted, bill: Bill, reservation: Hold, elapsedMs: number): Cost {
    const { request, reading, price, quote } = admitted;
    if (bill === "free") return { tokens: 0, usd: 0, estimated: false };
    const marks = price ? price.isAssumed && { priceAssumed: true as const } : { unpriced: true as const };
    if (bill === "unknown") return { ...reservation.worst, estimated: true, ...marks };
    if ("samples" in bill) return this.#costOfUsage(admitted, bill);
    const opening = bill.opening && this.#costOfUsage(admitted, bill.opening);
    const call = { isStreamed: reading.isStreamed, isFirstParty: isFirstParty(request.host), elapsedMs };
    const cost = costOfUnfinished(bill, { ...call, opening, quote, reservation });
    return cost.tokens === 0 ? cost : { ...cost, ...marks };
  }

  #costOfUsage({ request, reading, price }: Admitted, usage: Usage): Cost {
    const [only, second] = usage.samples;
    if (only && !second) this.#sizes.remember(reading.prompt, promptTokensOf(only.counts));
    const lookUp = (model: string, tier?: string) => findPrice(this.options.config, request.host, model, tier);
    const own = (usage.tier === undefined ? undefined : lookUp(reading.model, usage.tier)) ?? price;
    return costOf(usage, (model) => (model === undefined || model === reading.model ? own : (lookUp(model) ?? own)));
  }
}
