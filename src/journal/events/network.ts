import * as z from "zod";
import { amount, path, text } from "./fields.js";
import { judged } from "./table.js";

const request = () => ({
  host: text,
  port: amount,
  method: text,
  /** Never has the query. */
  urlPath: text,
  /** Without its `?`, and with whatever could be a credential redacted. Absent when there is none. */
  query: text.optional(),
  /** What it asks for, where its rule has a protocol. */
  meaning: z
    .strictObject({
      protocol: text,
      action: text,
      resource: text.optional(),
      scope: text.optional(),
      name: text.optional(),
    })
    .optional(),
});
/** `connection` counts a phase's TCP and PostgreSQL connections, and ties the events of one together. */
const connection = { host: text, port: amount, connection: amount };
const stream = () => ({ ...connection, protocol: text });
/** `error` is why something that was allowed failed or broke off. */
const traffic = () => ({ bytesUp: amount, bytesDown: amount, error: text.optional() });

/** What the gateway saw. */
export const NETWORK_EVENTS = {
  "net.http": () =>
    judged(
      {
        ...request(),
        /** 0 when the exchange ended before any reply. */
        status: amount,
        ...traffic(),
        /** The host to which the gateway followed the redirect of a forge's log. */
        fetchedFrom: text.optional(),
      },
      text,
    ),
  /** A request that is still open after a moment, so that a killed controller leaves a trace of it. */
  "net.pending": () => z.object(request()),
  /** Refused before it carried a request. With `program`, the tracer saw an attempt to go round the gateway. */
  "net.connect": () => judged({ host: text, port: amount, program: path.optional() }, text),
  /** Written before the host is sent anything. With `error`, it was allowed but could not be opened. */
  "net.open": () =>
    judged(
      {
        ...stream(),
        database: text.optional(),
        /** Whom the gateway logs in as. */
        user: text.optional(),
        /** The client's other start-up parameters. */
        settings: path.optional(),
        error: text.optional(),
      },
      text,
    ),
  /** The counts so far of a connection that stays open. */
  "net.flow": () => z.object({ ...stream(), ...traffic() }),
  /** Ends every connection that was opened. */
  "net.close": () => z.object({ ...stream(), ...traffic() }),
  /** Written before the database is sent the message. */
  "db.statement": () =>
    judged(
      {
        ...connection,
        /** `query` is the simple protocol; `prepare` and `execute` are the extended one. */
        kind: z.enum(["query", "prepare", "execute", "call", "cancel"]),
        /** Of the prepared statement, unless it is the unnamed one. */
        name: text.optional(),
        /** Empty for `execute`, which runs what was prepared under its name, and for a refused message. */
        statement: text,
        /** Only where the statement takes several events. Counted from 1. */
        part: amount.optional(),
        parts: amount.optional(),
      },
      text,
    ),
  /** The first definition of an MCP server's tool, or with `changed` the first that differs. */
  "mcp.tool": () => z.object({ server: text, tool: text, sha256: text, changed: z.literal(true).optional() }),
  "secret.used": () => z.object({ name: text, host: text }),
};
