import { addAbortListener, once, setMaxListeners } from "node:events";
import { chmodSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Clock } from "../base/clock.js";
import { messageOf } from "../base/errors.js";
import { countOf, formatDuration } from "../base/units.js";
import { loadOperator } from "../engine/operator.js";
import type { PlaceOptions } from "../engine/options.js";
import type { Runner } from "../engine/runner.js";
import { Spares, withSpares } from "../engine/spares/index.js";
import { isJailed } from "../jail/spawn.js";
import { runScheduler, runTurn, type TurnResult } from "../loops/index.js";
import type { ServeSettings } from "../spec/config/serve.js";
import { DEFAULT_SERVE } from "../spec/config/serve.js";
import { CALLBACK } from "./access/team-login.js";
import { tokenPath } from "./access/tokens.js";
import { openApp, wholeApp } from "./app.js";
import { startServerChild } from "./child.js";
import { openInbox } from "./hooks/index.js";
import { listen } from "./listen.js";
import { createMetrics } from "./metrics.js";
import { findNotifications } from "./notifications.js";
import { Notifier, readNotifyTarget } from "./notifier.js";
import { TurnQueue } from "./queue.js";
import type { RunControl } from "./run-control.js";
import { openServices } from "./services.js";

const NOTIFY_POLL_MS = 3000;

export interface Serving {
  readonly url: string;
  /** For one person it lets them in, once and within an hour. */
  readonly loginUrl: string;
  /** Only for one person. */
  readonly tokenFile?: string;
  /** Only for a team: what its identity provider must know. */
  readonly redirectUri?: string;
  readonly webhookUrls: readonly string[];
}

export interface ServeOptions extends PlaceOptions {
  readonly runner: Runner;
  /** Outrank the config's. */
  readonly settings?: Partial<ServeSettings>;
  /** Starts the drain. */
  readonly stopping: AbortSignal;
  /** Cuts the drain short. */
  readonly cancelling?: AbortSignal;
  readonly clock?: Clock;
  onServing(serving: Serving): void;
  /** A line may hold text from a sandbox or a webhook. */
  log(line: string): void;
}

const describeTurn = ({ loop, outcome, reason, runId, error }: TurnResult) =>
  `Loop ${loop}: ${outcome}${reason ? ` (${reason})` : ""}${runId ? `, run ${runId}` : ""}. ${error?.message ?? ""}`.trim();

async function keepNotifying(notifier: Notifier, control: RunControl, signal: AbortSignal): Promise<void> {
  for (let isLast = false; !isLast; ) {
    // A last round tells of the runs that the drain had to cancel.
    isLast = await sleep(NOTIFY_POLL_MS, false, { signal }).catch(() => true);
    try {
      await notifier.announce(await findNotifications(control));
    } catch (error) {
      control.options.log(`Could not notify: ${messageOf(error)}`);
    }
  }
}

/** Runs a home's loops and serves its page. Settles after the drain, and rejects if its child kept failing. */
export async function serve(options: ServeOptions): Promise<void> {
  const { clock, log } = options;
  const { config, places: found } = await loadOperator(options);
  // A config that was not named must stay so: it need not exist, and a loop may have its own.
  const places = { ...found, config: options.config };
  const settings = { ...(config.serve ?? DEFAULT_SERVE), ...options.settings };
  const [stop, cancel, close] = [new AbortController(), new AbortController(), new AbortController()];
  const [stopping, signal] = [stop.signal, cancel.signal];
  setMaxListeners(0, signal);
  addAbortListener(options.stopping, () => stop.abort());
  options.cancelling?.addEventListener("abort", () => cancel.abort());
  const target = settings.notify && (await readNotifyTarget(settings.notify, config.upstream, stopping));

  await using spares = new Spares({ home: places.home, stopping, say: log });
  const runner = withSpares(options.runner, spares);
  let advance = () => {};
  // It also keeps a second server out of this home.
  await using inbox = await openInbox(places, {
    runner,
    onWaiting: () => advance(),
    onError: (error) => log(`Webhooks: ${messageOf(error)}`),
  });
  const { services, entrance } = await openServices({
    ...{ places, runner, settings, inbox, stopping, log },
    outbound: config.upstream,
    cancelling: signal,
    closing: close.signal,
    pageUrl: (): string => pageUrl,
  });
  const { control, jobs } = services;
  chmodSync(places.home, 0o700);

  const onError = (loop: string, error: unknown) => log(`Loop ${loop}: ${messageOf(error)}`);
  const queue = new TurnQueue({
    concurrency: settings.concurrency,
    runSlot: (loop, slot) => runTurn(places, loop, { runner, slot, signal, clock }),
    loopsWithDeliveries: () => inbox.waitingLoops(),
    runDelivery: (loop) => inbox.runNext(loop, { signal }),
    onError,
    onTurn(turn) {
      if (turn.reason === "not_due") return;
      metrics.countTurn(turn);
      log(describeTurn(turn));
    },
  });
  const metrics = createMetrics(control, queue, inbox);

  await using child = await startServerChild({ isJailed: isJailed(config), clock, log });
  addAbortListener(child.gaveUp, () => stop.abort());
  if (!isJailed(config))
    log("The process that reads HTTP has no jail, so it could read the signing key and the config.");
  await using page = await listen(child, wholeApp(services, metrics, entrance), settings.host, settings.port);
  const { webhookHost, webhookPort } = settings;
  await using hooks =
    webhookPort === undefined ? undefined : await listen(child, openApp(services, metrics), webhookHost, webhookPort);
  const pageUrl = settings.url ?? page.url;
  const onOutcome = (outcome: string, message: string) => {
    metrics.countNotification(outcome);
    log(message);
  };
  const notifier = target && new Notifier({ home: places.home, target, pageUrl, onOutcome });
  if (!page.isLoopback)
    log("The page is open to the network over plain HTTP. Put a proxy that ends TLS in front of it.");
  options.onServing({
    url: page.url,
    ...(settings.team
      ? { loginUrl: `${pageUrl}/login`, redirectUri: pageUrl + CALLBACK }
      : {
          loginUrl: `${pageUrl}/login?ticket=${entrance.access.tokens.newTicket()}`,
          tokenFile: tokenPath(places.home),
        }),
    webhookUrls: inbox.routes.map((route) => `${hooks?.url ?? pageUrl}/hooks/${route}`),
  });

  if (stopping.aborted) return child.gaveUp.throwIfAborted();
  advance = () => queue.advance();
  advance();
  const notifying = notifier && keepNotifying(notifier, control, close.signal);
  const scheduling = runScheduler(places, {
    signal: stopping,
    clock,
    onDue: (loop, slot) => queue.addSlot(loop, slot),
    onPaused: (loop, reason) => log(`Loop ${loop} paused itself: ${reason}`),
    onError,
  });
  try {
    await Promise.race([once(stopping, "abort"), scheduling]);
  } finally {
    // The ports stay open meanwhile, as a forge does not send a lost delivery again.
    let deadline: NodeJS.Timeout | undefined;
    const startDeadline = () => {
      if (queue.running > 0)
        log(`Waiting up to ${formatDuration(settings.drainMs)} for ${countOf(queue.running, "turn")}.`);
      deadline = setTimeout(() => cancel.abort(), settings.drainMs);
    };
    // Whoever can crash the child must not be able to cancel a run, so then only the operator starts the deadline.
    if (child.gaveUp.aborted) log(`${messageOf(child.gaveUp.reason)} Stopping once the turns under way have ended.`);
    const waiting = addAbortListener(child.gaveUp.aborted ? options.stopping : AbortSignal.abort(), startDeadline);
    await Promise.allSettled([queue.drain(), jobs.drain(), scheduling]);
    waiting[Symbol.dispose]();
    clearTimeout(deadline);
    close.abort();
    await notifying;
  }
  child.gaveUp.throwIfAborted();
}
