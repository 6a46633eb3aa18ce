// Runs the task in project/ against a local server that wants a key. It needs no account and no network but Debian's.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";

const mayflyBin = join(import.meta.dirname, "../../dist/js/mayfly.js");
const folder = mkdtempSync(join(tmpdir(), "mayfly-demo-"));
const shop = join(folder, "shop");
const realKey = randomUUID();

const git = (...words) =>
  execFileSync("git", ["--no-pager", "-c", "user.name=Demo", "-c", "user.email=demo@example.com", ...words], {
    cwd: shop,
    stdio: "inherit",
  });

async function mayfly(...words) {
  console.log(`\n$ mayfly ${words.join(" ")}`);
  const env = { ...process.env, MAYFLY_CONFIG: join(folder, "config.yaml"), RATES_KEY: realKey };
  const [exitCode] = await once(
    spawn(process.execPath, [mayflyBin, ...words], { cwd: shop, env, stdio: "inherit" }),
    "exit",
  );
  if (exitCode !== 0) process.exit(exitCode ?? 1);
}

async function startRatesServer() {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout key.pem -out cert.pem";
  const names = ["-subj", "/CN=rates.example.com", "-addext", "subjectAltName=DNS:rates.example.com"];
  execFileSync("openssl", [...request.split(" "), ...names], { cwd: folder, stdio: "pipe" });
  const tls = { key: readFileSync(join(folder, "key.pem")), cert: readFileSync(join(folder, "cert.pem")) };
  const server = createServer(tls, ({ headers }, response) => {
    if (headers.authorization === `Bearer ${realKey}`) response.end("21");
    else response.writeHead(401).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

cpSync(join(import.meta.dirname, "project"), shop, { recursive: true });
git("init", "--quiet");
git("add", ".");
git("commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message", "Add prices, with a failing test");

const server = await startRatesServer();
writeFileSync(
  join(folder, "config.yaml"),
  `version: 1
secrets:
  RATES_KEY: { from: { env: RATES_KEY }, hosts: [rates.example.com], repos: [${JSON.stringify(shop)}] }
upstream:
  connectTo: { "rates.example.com:443": "127.0.0.1:${server.address().port}" }
  caFile: cert.pem
`,
);

await mayfly("run", "--verbose");
server.close();
await mayfly("diff", "last");
await mayfly("audit", "last", "--type", "net,secret,repo,gate,sandbox");
console.log(`\n$ git -C ${shop} branch`);
git("branch");
