import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
// biome-ignore lint/style/noRestrictedImports: it hears only from the person's own browser
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { MayflyError } from "../../base/errors.js";
import { commandEnvironment } from "../../base/program-environment.js";
import { Secret } from "../../base/secret.js";
import * as replies from "../../server/api-replies.js";
import { LOGIN_LIFETIME_MS } from "../../server/limits.js";
import type { CommonFlags } from "../flags.js";
import { note, printJson, printLines } from "../output.js";
import { printSelf } from "./account.js";
import { Client, ServerError } from "./client.js";
import { forgetLogin, type Login, readSavedLogin, saveLogin, toOrigin } from "./saved-login.js";

type Redeem = (code: string) => Promise<Secret>;
type Show = (query?: Record<string, string>) => string;

function openBrowser(url: string): void {
  const usual = { darwin: ["open"], win32: ["rundll32", "url.dll,FileProtocolHandler"] }[process.platform as string];
  const [program = "xdg-open", ...words] = process.env.BROWSER ? [process.env.BROWSER] : (usual ?? []);
  // The address is on the screen too.
  spawn(program, [...words, url], { stdio: "ignore", detached: true, env: commandEnvironment(program) })
    .on("error", () => {})
    .unref();
}

/** The browser brings the code to a port of this machine, so a link that is sent to someone else gains nothing. */
async function throughBrowser(show: Show, redeem: Redeem): Promise<Secret> {
  const server = createServer();
  using _server = { [Symbol.dispose]: () => server.close().closeIdleConnections() };
  const redeemed = new Promise<Secret>((resolve) =>
    server.on("request", async (request, response) => {
      const code = /^\/\?code=([\w-]+)$/.exec(request.url ?? "")?.[1];
      const token =
        code === undefined ? undefined : await redeem(code).catch((error: Error) => void note(error.message));
      response.writeHead(token ? 200 : 400, { "content-type": "text/plain; charset=utf-8", connection: "close" });
      response.end(token ? "You are logged in to Mayfly, and can close this page." : "That did not log you in.", () => {
        if (token) resolve(token);
      });
    }),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  openBrowser(show({ port: String((server.address() as AddressInfo).port) }));
  const token = await Promise.race([redeemed, sleep(LOGIN_LIFETIME_MS, undefined, { ref: false })]);
  server.closeAllConnections();
  if (token) return token;
  throw new MayflyError(
    "cancelled",
    "No browser came back in time.",
    "If yours is on another machine, add --no-browser.",
  );
}

async function throughPaste(show: Show, redeem: Redeem): Promise<Secret> {
  show();
  note("Then paste the code that it shows:");
  const lines = createInterface({ input: process.stdin });
  using _lines = { [Symbol.dispose]: () => lines.close() };
  for await (const line of lines) if (line.trim() !== "") return await redeem(line.trim());
  throw new MayflyError(
    "bad_arguments",
    "No code was given.",
    "A service sets MAYFLY_SERVER and MAYFLY_TOKEN instead.",
  );
}

/** Only a team's server has the route, which refuses an empty body. */
async function requireTeamServer(stranger: Client): Promise<void> {
  const error = await stranger.send("/login/token", { body: {} }).then(
    () => undefined,
    (thrown: unknown) => thrown,
  );
  if (error instanceof ServerError && error.code === "bad_arguments") return;
  if (error && !(error instanceof ServerError && `${error.code}` === "not_found")) throw error;
  const remedy = "Set serve.oidc in its config, or set MAYFLY_SERVER and MAYFLY_TOKEN here.";
  throw new MayflyError("bad_arguments", `${stranger.url} has no identity provider to log in with.`, remedy);
}

async function endSession(saved: Login): Promise<void> {
  await (await Client.open(saved)).send("/api/logout", { body: {} }).catch((error: unknown) => {
    if (!(error instanceof ServerError && `${error.code}` === "unauthorized")) throw error;
  });
}

export async function login(given: string | undefined, flags: CommonFlags & { browser: boolean }): Promise<void> {
  const before = await Promise.resolve()
    .then(readSavedLogin)
    .catch(() => undefined);
  const url = given === undefined ? before?.url : toOrigin(given);
  if (url === undefined)
    throw new MayflyError("bad_arguments", "No server is named.", "Run `mayfly login https://mayfly.example.com`.");
  const stranger = await Client.open({ url });
  await requireTeamServer(stranger);

  const verifier = randomBytes(32).toString("base64url");
  const challenge = createHash("sha256").update(verifier).digest("base64url");
  const show: Show = (query) => {
    const link = `${url}/login/start?${new URLSearchParams({ challenge, ...query })}`;
    note(`Log in at ${link}`);
    return link;
  };
  const redeem: Redeem = async (code) =>
    new Secret(
      (await stranger.ask("/login/token", z.object({ token: z.string() }), { body: { code, verifier } })).token,
    );
  const token = await (flags.browser && !process.env.SSH_CONNECTION ? throughBrowser : throughPaste)(show, redeem);
  saveLogin({ url, token });
  if (before) await endSession(before).catch(() => note(`The earlier session on ${before.url} could not be ended.`));
  await printSelf(url, await (await Client.open({ url, token })).ask("/api/me", replies.self), flags);
}

export async function logout(flags: CommonFlags): Promise<void> {
  const saved = readSavedLogin();
  forgetLogin();
  if (saved)
    await endSession(saved).catch(({ message }: Error) => {
      const remedy = "It ends by itself within 12 hours, or with `mayfly sessions end` once the server is back.";
      throw new MayflyError(
        "serve_failed",
        `This machine has forgotten the session, but it is not ended. ${message}`,
        remedy,
      );
    });
  const said = saved ? `Logged out of ${saved.url}. Commands run on this machine again.` : "You were not logged in.";
  await (flags.json ? printJson({ server: saved?.url ?? null }) : printLines([said]));
}
