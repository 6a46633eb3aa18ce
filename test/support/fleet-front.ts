import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createSecureServer, type Http2Session } from "node:http2";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { makeTempFolder } from "./repos.js";

const UNAUTHENTICATED = 16;

/** Stands before Temporal as a hosted one's edge does: it wants TLS, a client's certificate and an API key. */
export async function startTemporalFront(port: number, apiKey: string) {
  const folder = makeTempFolder();
  const file = (name: string) => join(folder.path, name);
  const issue = (name: string, ...words: string[]) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
    const args = ["req", "-x509", ...key, "-out", `${name}.pem`, "-subj", `/CN=${name}`, ...words];
    execFileSync("openssl", args, { cwd: folder.path, stdio: "pipe" });
  };
  issue("ca");
  const leaf = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"];
  for (const name of ["server", "client"]) issue(name, ...leaf, "-addext", "subjectAltName=DNS:temporal.test");

  const [ca, cert, key] = ["ca.pem", "server.pem", "server.key"].map((name) => readFileSync(file(name)));
  const server = createSecureServer({ ca, cert, key, requestCert: true, rejectUnauthorized: true });
  const onward = connect(`http://127.0.0.1:${port}`).on("error", () => {});
  const sessions = new Set<Http2Session>([onward]);
  server.on("session", (session) => sessions.add(session));
  server.on("stream", (stream, { authorization, ...headers }) => {
    stream.on("error", () => {});
    if (authorization !== `Bearer ${apiKey}`) {
      const refusal = { "content-type": "application/grpc", "grpc-status": UNAUTHENTICATED, "grpc-message": "bad key" };
      return stream.respond(refusal, { endStream: true });
    }
    const call = onward.request({ ...headers, ":scheme": "http" }).on("error", () => stream.close());
    let trailers = {};
    call.on("trailers", (given) => (trailers = given));
    call.on("response", (reply) => {
      if (stream.closed) return;
      if ("grpc-status" in reply) return stream.respond(reply, { endStream: true });
      stream.respond(reply, { waitForTrailers: true });
      call.pipe(stream.on("wantTrailers", () => stream.sendTrailers(trailers)));
    });
    stream.on("close", () => call.close()).pipe(call);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    tls: {
      caFile: file("ca.pem"),
      certFile: file("client.pem"),
      keyFile: file("client.key"),
      serverName: "temporal.test",
    },
    async [Symbol.asyncDispose]() {
      for (const session of sessions) session.destroy();
      await new Promise((closed) => server.close(closed));
      await folder[Symbol.asyncDispose]();
    },
  };
}
