// A live run's side of grants and held requests.
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { deadlineSignal } from "../../base/deadline.js";
import { MayflyError, toMayflyError } from "../../base/errors.js";
import type { Asker } from "../../exposed/relay/methods.js";
import { callback } from "../../jail/loans.js";
import { text } from "../../journal/events/fields.js";
import { NETWORK_LISTS, type NetworkList } from "../../journal/events/grants.js";
import type { Phase } from "../../journal/events/index.js";
import { coversHost } from "../../policy/hosts.js";
import { reachesModels } from "../../policy/model-hosts.js";
import { formatRule, type NetworkPolicy, type NetworkRule } from "../../policy/network.js";
import type { Broker } from "../../secrets/broker.js";
import { loadConfig } from "../../spec/config/index.js";
import type { OpenSandbox } from "../launcher.js";
import type { Plan } from "../plan.js";
import type { RunRecord } from "../record.js";
import { MAX_HOST_LENGTH } from "../relay/limits.js";
import { holdOpen } from "../relay/process.js";
import { routesFor } from "../relay/routes.js";
import { requireSecondPerson } from "../second-person.js";
import { ALREADY_ALLOWED, checkBounds, describeGrantBy, isNew, overlaps, ruleOf, rulesOf } from "./check.js";
import { type HeldRequest, HeldRequests } from "./held.js";
import { HOST_ANSWER_WITHIN_MS, MAX_GRANTS, MAX_HELD_CHARACTERS, MAX_HOST_QUESTIONS } from "./limits.js";
import { type AllowOrder, type Order, personOf, readOrders, removeOrder } from "./orders.js";

export type Question =
  | ({ readonly kind: "request" } & HeldRequest)
  /** `secrets` names those that the host could then be sent. */
  | { readonly kind: "host"; readonly rule: string; readonly list: NetworkList; readonly secrets: readonly string[] };

/** Asks the person who is watching the run. Gives nothing if the signal aborts first, or nobody is there. */
export type OnQuestion = (question: Question, signal: AbortSignal) => Promise<boolean | undefined>;

export interface PhaseStart {
  readonly sandbox: OpenSandbox;
  readonly scope: { readonly phase: Phase; readonly sandboxId: string };
  readonly policy: NetworkPolicy;
  readonly broker: Broker | undefined;
}

export interface OpenPhase extends PhaseStart {
  /** How many of its list's grants its gateway has. */
  sent?: number;
  readonly closers: AsyncDisposable[];
}

type Grant = Pick<AllowOrder, "entry" | "list" | "by" | "identity" | "why"> & { readonly order?: string };

interface Checked {
  readonly rule: NetworkRule;
  readonly imposed: readonly NetworkRule[];
}

const host = z.string().max(MAX_HOST_LENGTH);
const heldSchema = z.strictObject({ host, origin: text, summary: text, text: z.string().max(MAX_HELD_CHARACTERS) });
const placeSchema = z.strictObject({ host, protocol: z.enum(["https", "http"]), port: z.int().min(1).max(65535) });

const listOf = (key: string): NetworkList => NETWORK_LISTS.find((list) => key === `network.${list}`) ?? "allow";

export class LiveGrants {
  readonly #granted: Record<NetworkList, NetworkRule[]> = { allow: [], setup: [], gate: [] };
  readonly #held: HeldRequests;
  /** A host is asked about once in a run. */
  readonly #hostAnswers = new Map<string, Promise<boolean>>();
  readonly #phaseEndings = new WeakMap<OpenPhase, AbortController>();
  #lastHostQuestion: Promise<unknown> = Promise.resolve();
  #imposed: readonly NetworkRule[] = [];
  #isAttended = true;
  #changes: Promise<unknown> = Promise.resolve();
  #isTakingOrders = false;
  #isClosed = false;

  constructor(
    private readonly run: RunRecord,
    private readonly plan: Plan,
    private readonly phases: ReadonlySet<OpenPhase>,
  ) {
    this.#held = new HeldRequests(run);
  }

  widens(key: string): boolean {
    return this.#granted[listOf(key)].length > 0;
  }

  askerFor(phase: OpenPhase): Asker {
    const ending = this.#phaseEndings.get(phase) ?? new AbortController();
    this.#phaseEndings.set(phase, ending);
    const askForHost = callback([placeSchema], (place) => this.#askForHost(phase, place, ending.signal));
    return {
      askToSend: callback([heldSchema, z.instanceof(AbortSignal)], (held, withdrawn) =>
        this.#held.ask(held, phase.scope, withdrawn),
      ),
      askForHost: this.run.listeners.onQuestion && askForHost,
    };
  }

  async takeOrders(): Promise<void> {
    if (this.#isTakingOrders) return;
    this.#isTakingOrders = true;
    for (const order of readOrders(this.run.folder.dir)) await this.#inTurn(() => this.#carryOut(order));
    this.#isTakingOrders = false;
  }

  /** Gives a phase that has just begun the grants so far. */
  widen(phase: OpenPhase): Promise<void> {
    return this.#inTurn(() => this.#sendRules(phase));
  }

  async leave(phase: OpenPhase): Promise<void> {
    this.#phaseEndings.get(phase)?.abort();
    this.#held.withdraw(phase.scope);
    await this.#inTurn(async () => {
      // They fail only with their relay, which the phase reports.
      for (const each of phase.closers.reverse()) await Promise.allSettled([each[Symbol.asyncDispose]()]);
    });
  }

  /** Nothing more is journalled once this resolves. An order that is left waits for a resume. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#changes;
  }

  #inTurn<Value>(change: () => Promise<Value>): Promise<Value> {
    const done = this.#changes.then(change);
    this.#changes = done.catch(() => {});
    return done;
  }

  async #carryOut(order: Order): Promise<void> {
    if (this.#isClosed || this.run.signal.aborted) return;
    const { id, by, identity, why } = order;
    const person = { order: id, by, identity, why };
    try {
      if (order.action === "answer" && order.allow) requireSecondPerson(this.run.facts, identity);
      if (order.action === "answer") this.#held.answer(order.request, order.allow, person);
      else if (!(await this.#grant({ entry: order.entry, list: order.list, ...person })))
        this.run.record({ type: "order.refused", ...ALREADY_ALLOWED, ...person });
    } catch (error) {
      const { code, message, remedy } = toMayflyError(error);
      this.run.record({ type: "order.refused", code, message, remedy, ...person });
    }
    removeOrder(this.run.folder.dir, id);
  }

  /** Gives nothing if the run has the rule already, and throws if it may not have it. */
  async #check({ entry, list, by }: Grant): Promise<Checked | undefined> {
    const { plan, run } = this;
    const rule = ruleOf({ entry, by });
    // A ceiling that has been lowered since the run began counts too.
    const { ceilings } = await loadConfig(plan.places.config, false, undefined, plan.places.home);
    const config = { ...plan.config, ceilings: [...plan.config.ceilings, ...ceilings] };
    const imposed = await checkBounds({ entry, list }, { task: plan.task, config });
    const [own = [], ...others] = rulesOf(plan, list);
    if (!isNew(rule, [[...own, ...this.#granted[list]], ...others])) return undefined;
    const isCapped = typeof run.facts.budgets.usd?.limit === "number" || plan.task.value.budget?.usd === false;
    if (!isCapped && reachesModels(rule.host, plan.config.models?.hosts ?? [])) {
      const remedy = `Stop it with \`mayfly kill\`, allow the host, and resume it. It then gets a cap.`;
      throw new MayflyError("wrong_state", `${rule.host} serves models, and this run has no cap on its spend.`, remedy);
    }
    if (Object.values(this.#granted).flat().length < MAX_GRANTS) return { rule, imposed };
    throw new MayflyError("limit_exceeded", `The run has ${MAX_GRANTS} grants already.`, "Add the hosts to the task.");
  }

  /** False if the run has it already. */
  async #grant(grant: Grant): Promise<boolean> {
    const { run } = this;
    const checked = await this.#check(grant);
    if (!checked) return false;
    const { rule, imposed } = checked;
    const line = formatRule(rule);
    run.record({ type: "net.granted", rule: line, host: rule.host, ...grant });
    this.#granted[grant.list].push(rule);
    this.#imposed = [
      ...this.#imposed,
      ...imposed.filter((each) => !this.#imposed.some((known) => isDeepStrictEqual(known, each))),
    ];
    const sentence = describeGrantBy(grant.by, line, grant.list);
    run.warn(sentence);
    run.progress(sentence);
    for (const phase of this.phases) await this.#sendRules(phase);
    return true;
  }

  async #sendRules(phase: OpenPhase): Promise<void> {
    const { sandbox, scope, policy, broker, sent = 0, closers } = phase;
    const granted = this.#granted[listOf(policy.key)];
    if (granted.length === sent) return;
    const { upstream, loadMeter } = sandbox.launcher;
    // No host is reached before its grant would outlive this machine.
    await this.run.flush();
    const meter = policy.allow.length + sent === 0 ? (await loadMeter())(scope) : undefined;
    if (meter) closers.push({ [Symbol.asyncDispose]: async () => meter[Symbol.dispose]() });
    // The sandbox's next phase must not get this one's grants.
    if (!this.phases.has(phase)) return;
    phase.sent = granted.length;
    const { allow, ca, lent } = routesFor({ ...policy, allow: [...policy.allow, ...granted] }, upstream, broker);
    const rules = { key: policy.key, allow: allow.slice(policy.allow.length + sent), imposed: this.#imposed };
    const widening = { ...rules, ...lent, ca, meter: meter?.options, asker: this.askerFor(phase) };
    const held = await holdOpen<string | undefined>((open, signal) => {
      const onOpen = callback([text.optional()], open);
      return sandbox.relay.call("widenNetwork", z.undefined(), widening, { signal, onOpen });
    }, this.run.signal);
    closers.push(held);
    if (held.value !== undefined) this.run.warn(`A granted port could not be opened in the sandbox: ${held.value}`);
  }

  /** Asks only about a host that no rule names, and that could be granted. */
  async #askForHost(phase: OpenPhase, entry: Grant["entry"], ended: AbortSignal): Promise<boolean> {
    const list = listOf(phase.policy.key);
    const key = JSON.stringify([list, entry]);
    const known = this.#hostAnswers.get(key);
    if (known || !this.#isAttended || this.#hostAnswers.size >= MAX_HOST_QUESTIONS) return known ?? false;
    const grant = { entry, list, ...personOf() };
    const { rule } = (await this.#check(grant).catch(() => undefined)) ?? {};
    if (!rule || [...phase.policy.allow, ...this.#granted[list]].some((each) => overlaps(each, rule))) return false;
    if (this.#hostAnswers.size >= MAX_HOST_QUESTIONS) return this.#hostAnswers.get(key) ?? false;
    const answer =
      this.#hostAnswers.get(key) ?? this.#lastHostQuestion.then(() => this.#ask(phase, grant, rule, ended));
    this.#hostAnswers.set(key, answer);
    this.#lastHostQuestion = answer;
    return answer;
  }

  async #ask({ broker }: OpenPhase, grant: Grant, rule: NetworkRule, ended: AbortSignal): Promise<boolean> {
    const { run } = this;
    if (!this.#isAttended || ended.aborted) return false;
    const bound = (broker?.issued ?? []).filter(({ hosts }) => hosts.some((each) => coversHost(each, rule.host)));
    const question = { rule: formatRule(rule), list: grant.list, secrets: bound.map(({ name }) => name) };
    const signal = deadlineSignal(HOST_ANSWER_WITHIN_MS, ended);
    const allow = await run.listeners.onQuestion?.({ kind: "host", ...question }, signal);
    if (allow === undefined && !ended.aborted) {
      this.#isAttended = false;
      run.progress(
        `With no answer, hosts are denied from here on. Grant one with \`mayfly allow ${run.folder.id} HOST\`.`,
      );
    }
    if (!allow) return false;
    return this.#inTurn(async () => this.#isClosed || this.#grant(grant)).then(
      () => true,
      (error: unknown) => {
        run.progress(toMayflyError(error).message);
        return false;
      },
    );
  }
}
