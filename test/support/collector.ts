import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import protobuf from "protobufjs";

/** The fields of OTLP that the tests read, by their numbers. */
const { root } = protobuf.parse(`syntax = "proto3";
  message Value { oneof value { string text = 1; bool flag = 2; int64 whole = 3; double real = 4; } }
  message Pair { string key = 1; Value value = 2; }
  message Status { int32 code = 3; }
  message Log { fixed64 time = 1; string severity = 3; Value body = 5; repeated Pair attributes = 6; bytes trace = 9; string name = 12; }
  message Span { bytes trace = 1; bytes id = 2; bytes parent = 4; string name = 5; int32 kind = 6; fixed64 start = 7; fixed64 end = 8; repeated Pair attributes = 9; Status status = 15; }
  message LogScope { repeated Log items = 2; }  message LogResource { repeated LogScope scopes = 2; }  message logs { repeated LogResource resources = 1; }
  message SpanScope { repeated Span items = 2; }  message SpanResource { repeated SpanScope scopes = 2; }  message traces { repeated SpanResource resources = 1; }
`);

function decode(signal: string, bytes: Buffer): any[] {
  const type = root.lookupType(signal);
  const { resources } = type.toObject(type.decode(bytes), { longs: Number, bytes: String, arrays: true });
  const plain = (value: object) => Object.values(value)[0];
  return resources
    .flatMap(({ scopes }: any) => scopes.flatMap(({ items }: any) => items))
    .map(({ body, attributes, ...item }: any) => ({
      ...item,
      body: body && plain(body),
      attributes: Object.fromEntries(attributes.map(({ key, value }: any) => [key, plain(value)])),
    }));
}

/** Takes OTLP over HTTP on loopback. `answer` is a status for every request, or `never`. */
export async function startCollector() {
  const taken = { logs: [] as any[], traces: [] as any[] };
  const state = { answer: 200 as number | "never", authorizations: new Set<unknown>(), requests: 0 };
  const server = createServer(async (request, response) => {
    const signal = request.url!.slice("/v1/".length) as keyof typeof taken;
    const bytes = await buffer(request).catch(() => undefined);
    state.requests++;
    state.authorizations.add(request.headers.authorization);
    if (state.answer === "never" || bytes === undefined) return;
    if (state.answer === 200) taken[signal].push(...decode(signal, bytes));
    response.writeHead(state.answer, { "content-type": "application/x-protobuf" }).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(state, taken, {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** A run's journal, as far as it has come. */
    linesOf: (id: string) =>
      taken.logs.filter(({ attributes }) => attributes["mayfly.run.id"] === id).map(({ body }) => body),
    async [Symbol.asyncDispose]() {
      server.closeAllConnections();
      await new Promise((closed) => server.close(closed));
    },
  });
}
