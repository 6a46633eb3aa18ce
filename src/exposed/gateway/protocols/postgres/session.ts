import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { coversHost } from "../../../../policy/hosts.js";
import { formatRule, type NetworkRule } from "../../../../policy/network.js";
import { decideStream } from "../../../../policy/network-decisions.js";
import type { BrokeredSecret } from "../../../../secrets/broker.js";
import { LOGIN_TIMEOUT_MS, MAX_SMALL_MESSAGE_BYTES } from "../../limits.js";
import { deny, pump, Refusal, untilAborted } from "../../messages.js";
import type { StreamContext } from "../protocol.js";
import { explainDenial, type StreamRecord } from "../stream-record.js";
import { HeldMessages } from "./held-messages.js";
import { AUTHENTICATION_OK, askForTls, logIn } from "./login.js";
import { ReadOnlyGuard } from "./read-only/guard.js";
import { STARTING_SETTINGS } from "./read-only/settings.js";
import { loadSqlJudge } from "./read-only/sql.js";
import { CANCEL_REQUEST, Client, PROTOCOL_3_0 } from "./startup.js";
import { admitMessages, journalStatement } from "./statements.js";
import { encode, encodeError, int32, Reader } from "./wire.js";

const SQL_STATE = { denied: "42501", failed: "08006" } as const;

export interface PostgresContext extends StreamContext {
  /** Of the phase's open sessions. No other can be cancelled. */
  readonly cancelKeys: Set<string>;
}

/** One connection from the sandbox to a database, to which the gateway logs in on its behalf. */
export class PostgresSession {
  readonly #client: Client;
  readonly #ended = new AbortController();
  #server: Socket | undefined;
  #cancelKey: string | undefined;
  #isInsideReply = false;

  constructor(
    private readonly context: PostgresContext,
    private readonly connection: Duplex,
    private readonly record: StreamRecord,
  ) {
    this.#client = new Client(connection);
  }

  /** Never rejects. */
  async serve(): Promise<void> {
    const { stopped, cancelKeys } = this.context;
    this.connection.once("close", () => this.#ended.abort(new Error("the client's connection closed")));
    try {
      await untilAborted(this.#converse(), this.#ended.signal);
    } catch (error) {
      const message = this.record.close(stopped.aborted ? stopped.reason : error) ?? "";
      const sqlState = error instanceof Refusal ? SQL_STATE.denied : SQL_STATE.failed;
      if (!this.#isInsideReply && this.#client.socket.writable)
        this.#client.socket.write(encodeError("FATAL", sqlState, message));
    } finally {
      this.#ended.abort();
      if (this.#cancelKey) cancelKeys.delete(this.#cancelKey);
      this.#server?.destroy();
      this.#client.socket.end(() => this.connection.destroy());
    }
  }

  async #converse(): Promise<void> {
    const certificate = () => this.context.authority.contextFor(this.record.facts.host);
    const opening = await this.#client.readOpening(certificate, this.#ended.signal);
    if (opening === undefined) return;
    if ("cancelKey" in opening) await this.#cancel(opening.cancelKey);
    else await this.#passMessages(opening.parameters);
    this.record.close();
  }

  async #passMessages(parameters: ReadonlyMap<string, string>): Promise<void> {
    const { audit } = this.context;
    const { rule, secret, startup } = this.#judge(parameters);
    const guard = rule.access === "write" ? undefined : await this.#guardFor(rule);
    const server = await this.#connect(startup);
    const reader = new Reader(server);
    await audit.writeFirst({ type: "secret.used", name: secret.name, host: this.record.facts.host });
    const timer = setTimeout(() => server.destroy(new Error("the log-in took too long")), LOGIN_TIMEOUT_MS);
    await logIn(server, reader, secret.value).finally(() => clearTimeout(timer));
    this.#client.socket.write(AUTHENTICATION_OK);

    const { signal } = this.#ended;
    const held = rule.ask ? new HeldMessages(this.context, rule, this.record, signal) : undefined;
    const admitted = admitMessages(this.#client.reader, audit, this.record, guard, held);
    const up = pump(batched(admitted, server), server, signal);
    const down = pump(batched(this.#scrubbedReplies(reader, guard), this.#client.socket), this.#client.socket, signal);
    // A client that has finished, or been refused, is still owed the replies to what it sent before.
    let failure: unknown;
    void up
      .catch((error: unknown) => {
        failure = error;
      })
      .then(() => server.end());
    await down.catch((error: unknown) => {
      failure ??= error;
    });
    if (failure !== undefined) throw failure;
  }

  async #guardFor(rule: NetworkRule): Promise<ReadOnlyGuard> {
    const { policy, audit } = this.context;
    const suggestion = `add ${formatRule({ ...rule, access: "write" })} to ${policy.key}`;
    return new ReadOnlyGuard(await loadSqlJudge(), suggestion, (denial) => explainDenial(audit.cleanDenial(denial)));
  }

  /** Gives the log-in to use, and the start that the server is sent in place of the client's. */
  #judge(parameters: ReadonlyMap<string, string>): { rule: NetworkRule; secret: BrokeredSecret; startup: Buffer } {
    const { policy, broker, audit } = this.context;
    const { facts, session } = this.record;
    const database = parameters.get("database") || parameters.get("user") || "";
    const settings = [...parameters].filter(([name]) => name !== "user" && name !== "database");
    session.database = audit.clean(database);
    // `options` can set a role or a search path, and so change what the statements mean.
    if (settings.length > 0) session.settings = audit.redact(settings.map((pair) => pair.join("=")).join(" "));

    const decision = decideStream(policy, { ...facts, database });
    if (decision.verdict === "deny") throw new Refusal(decision);
    if (parameters.has("replication")) throw new Refusal(deny("replication is never allowed"));
    const logins = (broker?.secrets ?? []).filter(
      ({ user, hosts }) => user !== undefined && hosts.some((pattern) => coversHost(pattern, facts.host)),
    );
    const asked = parameters.get("user");
    const secret = logins.find(({ name, user }) => asked === name || asked === user) ?? logins[0];
    if (secret?.user === undefined) {
      const suggestion = `list under the task's secrets one that has a user, and ${facts.host} among its hosts`;
      throw new Refusal({ ...deny(`no secret of this phase holds a log-in for ${facts.host}`), suggestion });
    }
    session.user = secret.user;
    const words = ["user", secret.user, "database", database, ...settings.flat()];
    const { rule } = decision;
    if (rule.access !== "write") words.push(...STARTING_SETTINGS);
    return { rule, secret, startup: encode("", int32(PROTOCOL_3_0), ...words, "") };
  }

  async #cancel(key: Buffer): Promise<void> {
    if (!this.context.cancelKeys.has(this.#nameOf(key))) {
      throw new Refusal(deny("the cancel request is for no open session of this sandbox"));
    }
    const server = await this.#connect(encode("", int32(CANCEL_REQUEST), key), () =>
      journalStatement(this.context.audit, this.record, { kind: "cancel", text: "" }),
    );
    // The client waits for the close, which the server may make without ending TLS.
    await new Promise((resolve) => server.resume().once("close", resolve));
  }

  async #connect(first: Buffer, beforeSending?: () => Promise<void>): Promise<Socket> {
    await this.record.spend(1, first.length);
    const server = await this.context.upstream.openStream(this.record.facts, askForTls);
    if (this.#ended.signal.aborted) server.destroy();
    this.#ended.signal.throwIfAborted();
    this.#server = server;
    await this.record.opened();
    await beforeSending?.();
    server.write(first);
    return server;
  }

  /** Only bodies are scrubbed, and to the same length, so that the messages stay whole. */
  async *#scrubbedReplies(reader: Reader, guard: ReadOnlyGuard | undefined): AsyncGenerator<Buffer> {
    const scrubbing = this.context.credentials.scrubber.stream();
    while (!(await reader.hasEnded())) {
      const { type, bodyBytes, raw } = await reader.header();
      this.record.received(raw.length + bodyBytes);
      const start = await reader.take(guard?.readsBodyOf(type) ? Math.min(bodyBytes, MAX_SMALL_MESSAGE_BYTES) : 0);
      const replacement = guard?.hear(type, start);
      if (replacement && start.length === bodyBytes) {
        yield replacement;
        continue;
      }
      this.#isInsideReply = true;
      yield raw;
      if (type === "K" && bodyBytes <= MAX_SMALL_MESSAGE_BYTES && this.#cancelKey === undefined) {
        const key = await reader.take(bodyBytes);
        this.#cancelKey = this.#nameOf(key);
        this.context.cancelKeys.add(this.#cancelKey);
        yield key;
      } else {
        if (start.length > 0) yield scrubbing.push(start);
        for (let leftBytes = bodyBytes - start.length; leftBytes > 0; ) {
          const piece = await reader.some(leftBytes);
          leftBytes -= piece.length;
          yield scrubbing.push(piece);
        }
        yield scrubbing.flush();
      }
      this.#isInsideReply = false;
    }
  }

  #nameOf(cancelKey: Buffer): string {
    return `${this.record.facts.host}:${this.record.facts.port} ${cancelKey.toString("hex")}`;
  }
}

/** Pieces that are ready together leave in one packet, not one for each row. */
async function* batched(pieces: AsyncIterable<Buffer>, destination: Duplex): AsyncGenerator<Buffer> {
  for await (const piece of pieces) {
    if (destination.writableCorked === 0) {
      destination.cork();
      process.nextTick(() => destination.uncork());
    }
    yield piece;
  }
}
