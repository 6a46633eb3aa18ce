// Also bundled to run inside a sandbox, so it imports nothing of the tests.
import { once } from "node:events";
import { credentials, Metadata, makeGenericClientConstructor } from "@grpc/grpc-js";
import { WebSocket } from "ws";

const [encode, decode] = [(text: string) => Buffer.from(text), (bytes: Buffer) => bytes.toString()];
export const ECHO = {
  echo: {
    ...{ path: "/test.Echo/Echo", requestStream: true, responseStream: true },
    ...{ requestSerialize: encode, responseSerialize: encode, requestDeserialize: decode, responseDeserialize: decode },
  },
};

/** Each message waits for the answer to the last, so both directions must be open at once. */
export async function chatByWebSocket(url: string, key: string, messages: string[], options = {}) {
  const socket = new WebSocket(url, { headers: { authorization: key }, ...options });
  const answers: string[] = [];
  const left = [...messages];
  const next = () => (left.length > 0 ? socket.send(left.shift()) : socket.close(1000));
  socket.on("open", next).on("message", (data: Buffer) => {
    answers.push(String(data));
    next();
  });
  const [code] = await once(socket, "close");
  return { answers, code };
}

export async function chatByGrpc(target: string, key: string, messages: string[], ca?: string, options = {}) {
  const Client = makeGenericClientConstructor(ECHO, "Echo");
  const trust = credentials.createSsl(ca ? Buffer.from(ca) : null);
  const client = new Client(target, trust, { "grpc.enable_http_proxy": 0, ...options });
  const call = client.echo!(Metadata.fromHttp2Headers({ authorization: key }));
  const answers: string[] = [];
  const left = [...messages];
  const next = () => (left.length > 0 ? call.write(left.shift()) : call.end());
  call.on("data", (answer: string) => {
    answers.push(answer);
    next();
  });
  next();
  const { code, metadata }: any = await new Promise((resolve) => call.on("error", () => {}).on("status", resolve));
  client.close();
  return { answers, code, trailers: metadata.getMap() };
}
