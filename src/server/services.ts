import type { OutboundSettings } from "../base/outbound.js";
import { readSecret } from "../secrets/sources.js";
import type { ServeSettings } from "../spec/config/serve.js";
import { Authenticator } from "./access/authenticator.js";
import { Provider } from "./access/provider.js";
import { SessionStore } from "./access/session-store.js";
import { loadToken, Tokens, tokenPath } from "./access/tokens.js";
import type { Services } from "./api.js";
import type { Entrance } from "./app.js";
import { DailySpend } from "./daily-spend.js";
import { Jobs } from "./jobs.js";
import { LogStreams } from "./log-stream.js";
import { RunControl, type RunControlOptions } from "./run-control.js";
import { RunStarter } from "./run-starter.js";
import { Searches } from "./searches.js";

export interface ServicesOptions extends RunControlOptions {
  readonly settings: ServeSettings;
  readonly outbound: OutboundSettings;
  readonly inbox: Services["inbox"];
  /** Ends the streams of logs. */
  readonly closing: AbortSignal;
  pageUrl(): string;
  nowMs?(): number;
}

/** All that the page and the API stand on. The identity provider is not asked, so it may be down. */
export async function openServices(options: ServicesOptions): Promise<{ services: Services; entrance: Entrance }> {
  const { places, runner, settings, outbound, inbox, stopping, closing, pageUrl, nowMs, log } = options;
  const { home } = places;
  const { team } = settings;
  const tokens = new Tokens(loadToken(tokenPath(home)), loadToken(tokenPath(home, "metrics-token")), nowMs);
  const sessions = new SessionStore(home, tokens);
  const control = new RunControl(options);
  // A fleet's workers keep their own count.
  const jobs = new Jobs({ ...options, concurrency: runner.fleet ? Infinity : settings.concurrency });
  const spend = new DailySpend(home, team, nowMs);
  const starter = new RunStarter(control, jobs, spend);
  const searches = new Searches(control, spend);
  const services = { control, jobs, spend, starter, searches, sessions, inbox, streams: new LogStreams(closing) };
  const access = new Authenticator(tokens, sessions, team);
  if (team === undefined) return { services, entrance: { settings, access, teamLogin: undefined } };

  if (team.groups.size === 0) log("Nobody can log in until serve.groups gives some group a role.");
  const key = "serve.oidc.clientSecret";
  const secret = await readSecret({ name: key, key, from: team.clientSecret }, stopping);
  const teamLogin = { team, provider: new Provider(team, secret, outbound, log), pageUrl, log };
  return { services, entrance: { settings, access, teamLogin } };
}
