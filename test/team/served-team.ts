// A team's real server, with a real provider, a git server, and a laptop for each person that holds no secret.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parse } from "yaml";
import { startServer } from "../loops/serve/server.js";
import { serveGit } from "../support/git-server.js";
import { MAYFLY, type Started, start } from "../support/project.js";
import { gitIn } from "../support/repos.js";
import { makeServedProject } from "../support/served-project.js";
import { signIn, startProvider } from "./provider.js";
import { CLIENT_SECRET } from "./team-app.js";

export const FORGE = "https://other.example.com";
export const REPO = `${FORGE}/shop/app.git`;
export const FORGE_PASSWORD = "the forge's password";
export const ACCOUNTS = { ada: ["shop"], bea: ["shop"], cy: ["auditors"], dan: ["bank"], root: ["admins"] };

export const serveSection = (issuer: string, forge = FORGE) => ({
  oidc: { issuer, clientId: "mayfly", clientSecret: { env: "CLIENT_SECRET" } },
  groups: {
    shop: { run: `${forge}/shop/*`, approve: `${forge}/shop/*` },
    bank: { administer: `${forge}/bank/*` },
    auditors: { view: "**" },
    admins: { administer: "**" },
  },
});

export async function linkOf(login: Started): Promise<string> {
  let printed = "";
  login.child.stderr!.on("data", (more) => (printed += more));
  await login.sees("/login/start");
  return /http\S+/.exec(printed)![0];
}

/** A home of its own, and a clone of the checkout whose origin is the forge. */
export function makeLaptop(folder: string, checkout: string, origin: string, name: string) {
  const home = join(folder, name);
  mkdirSync(home);
  gitIn(home, ["clone", "-q", checkout, "app"]);
  const root = join(home, "app");
  gitIn(root, ["remote", "set-url", "origin", origin]);
  const env: NodeJS.ProcessEnv = { PATH: process.env.PATH, HOME: home, BROWSER: "true" };
  const launch = (...words: string[]) => start([process.execPath, MAYFLY, ...words], { cwd: root, env });
  const mayfly = (...words: string[]) => launch(...words).ended;
  return {
    ...{ name, home, root, env, launch, mayfly },
    json: async (...words: string[]) => JSON.parse((await mayfly(...words, "--json")).stdout),
    /** Gives the code that the page shows to the command, unless `change` spoils it. */
    async logInByCode(url: string, change = (code: string) => code) {
      const child = spawn(process.execPath, [MAYFLY, "login", url, "--no-browser"], { cwd: root, env });
      const [stdout, closed] = [text(child.stdout), once(child, "close")];
      let stderr = "";
      child.stderr.on("data", (more) => (stderr += more));
      while (!stderr.includes("paste")) await once(child.stderr, "data");
      const { page } = await signIn(/http\S+/.exec(stderr)![0], name);
      // Its input stays open, as a terminal's does.
      child.stdin.write(`${change(/name="code" readonly value="([^"]+)"/.exec(page)![1]!)}\n`);
      const [exitCode] = await closed;
      return { exitCode, stdout: await stdout, stderr };
    },
    /** With no browser. */
    async logIn(url: string) {
      const login = launch("login", url);
      const { page } = await signIn(await linkOf(login), name);
      await fetch(/url=([^"]+)/.exec(page)![1]!);
      return login.ended;
    },
  };
}

export async function serveTeam(task: Record<string, any>, more: Record<string, any> = {}) {
  const provider = await startProvider(ACCOUNTS);
  const project: Awaited<ReturnType<typeof makeServedProject>> = await makeServedProject({
    task,
    files: more.files,
    handler(request, response) {
      const root = request.url!.startsWith("/bank/") ? more.bankRoot : project.repo.root;
      return request.url!.includes(".git/") ? serveGit(root, FORGE_PASSWORD)(request, response) : response.end("hello");
    },
    env: { CLIENT_SECRET, FORGE_PASSWORD, ...more.env },
    config: {
      repos: [`${FORGE}/**`],
      forges: [{ type: "git", host: "other.example.com", token: { env: "FORGE_PASSWORD" } }],
      ceiling: { publish: { approval: "required" } },
      serve: { ...serveSection(provider.issuer), ...more.serve },
      ...more.config,
    },
  });
  if (more.model) {
    const config = parse(readFileSync(project.config, "utf8"));
    Object.assign(config.upstream.connectTo, more.model.connectTo("api.anthropic.com"));
    project.configure(config);
    appendFileSync(join(project.folder, "ca.pem"), `\n${more.model.ca}`);
  }
  const server = await startServer(project);
  provider.admit(`${server.url}/login/callback`);
  return {
    ...{ provider, project, server },
    laptopOf: (name: keyof typeof ACCOUNTS | "ci") => makeLaptop(project.folder, project.repo.root, REPO, name),
    async [Symbol.asyncDispose]() {
      for (const each of [server, project, provider]) await each[Symbol.asyncDispose]();
    },
  };
}
