import * as z from "zod";
import { type ErrorCode, type ErrorReport, MayflyError, messageOf } from "../../base/errors.js";
import { parseJson } from "../../base/json.js";
import { createFetch } from "../../base/outbound.js";
import type { Secret } from "../../base/secret.js";
import { formatBytes } from "../../base/units.js";
import { loadOperator } from "../../engine/operator.js";
import type { RunResult } from "../../journal/result.js";
import * as replies from "../../server/api-replies.js";
import { maxBodyBytes } from "../../server/messages.js";
import { findLogin } from "./saved-login.js";

/** A log is followed for as long as its run goes on. A server that falls silent is given up much sooner. */
const DEADLINE_MS = 7 * 86_400e3;
const OWN_INPUT_CODES = ["unauthorized", "forbidden", "not_found", "daily_cap_reached", "unknown_host"];

/** The server's own error, with the exit code that it would have had here. */
export class ServerError extends MayflyError {
  constructor({ code, message, remedy }: ErrorReport) {
    super(code as ErrorCode, message, remedy);
  }

  override get isInputError(): boolean {
    return super.isInputError || OWN_INPUT_CODES.includes(this.code);
  }
}

/** No answer came from Mayfly itself, so another try may get one. */
export class Unreachable extends MayflyError {
  constructor(url: string, cause: string) {
    const remedy = "Check that it is up. For this machine's own runs, set MAYFLY_SERVER=off or run `mayfly logout`.";
    super("serve_failed", `The server ${url} does not answer: ${cause}.`, remedy);
  }
}

type Query = Readonly<Record<string, string | number | undefined>>;

export interface Asking {
  readonly query?: Query | undefined;
  /** Makes it a POST. */
  readonly body?: object | undefined;
}

export const runPath = (id: string, rest = ""): string => {
  if (!/^\w+$/.test(id))
    throw new MayflyError("unknown_run", `No run's id starts with "${id}".`, "List the runs with `mayfly ls`.");
  return `/api/runs/${id}${rest}`;
};

/** The server made it with the same code, so only what a wrong server would lack is checked. */
export const resultSchema = replies.run.transform((result) => result as unknown as RunResult);

export class Client {
  private constructor(
    readonly url: string,
    private readonly token: Secret | undefined,
    private readonly fetch: typeof globalThis.fetch,
  ) {}

  /** This machine's config says only how to get there: its proxy and its extra root certificates. */
  static async open({ url, token }: { url: string; token?: Secret } = findLogin()): Promise<Client> {
    return new Client(url, token, createFetch((await loadOperator({})).config.upstream, DEADLINE_MS));
  }

  async send(path: string, { query = {}, body }: Asking = {}): Promise<Response> {
    const given = Object.entries(query).flatMap(([key, value]) => (value === undefined ? [] : [[key, `${value}`]]));
    const text = body && JSON.stringify(body);
    if (text && Buffer.byteLength(text) > maxBodyBytes(path)) {
      const message = `The request is over the server's limit of ${formatBytes(maxBodyBytes(path))}.`;
      throw new MayflyError("bad_arguments", message, "Keep long texts in the repository.");
    }
    const search = given.length > 0 ? `?${new URLSearchParams(Object.fromEntries(given))}` : "";
    const response = await this.fetch(this.url + path + search, {
      headers: this.token ? { authorization: `Bearer ${this.token.reveal()}` } : {},
      ...(text && { method: "POST", body: text }),
    }).catch((error: unknown) => this.lost(error));
    if (response.ok) return response;
    const { data } = z.object({ error: replies.error }).safeParse(parseJson(await response.text().catch(() => "")));
    throw data ? new ServerError(data.error) : new Unreachable(this.url, `something there said ${response.status}`);
  }

  async ask<Schema extends z.ZodType>(path: string, schema: Schema, asking?: Asking): Promise<z.output<Schema>> {
    const text = await (await this.send(path, asking)).text().catch((error: unknown) => this.lost(error));
    const { success, data } = schema.safeParse(parseJson(text));
    if (success) return data;
    const remedy = "Check the address, and that both ends have the same release of Mayfly.";
    throw new MayflyError("serve_failed", `The answer of ${this.url} is not what Mayfly would say.`, remedy);
  }

  async *stream(path: string, query?: Query): AsyncGenerator<Buffer> {
    const { body } = await this.send(path, { query });
    try {
      for await (const bytes of body ?? []) yield Buffer.from(bytes);
    } catch (error) {
      this.lost(error);
    }
  }

  readRun = (id: string): Promise<RunResult> => this.ask(runPath(id), resultSchema);

  private lost(error: unknown): never {
    throw new Unreachable(this.url, messageOf(error instanceof Error && error.cause ? error.cause : error));
  }
}
