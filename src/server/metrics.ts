import type { MiddlewareHandler } from "hono";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { listLoops, type TurnResult } from "../loops/index.js";
import type { Inbox } from "./hooks/index.js";
import { MAX_LOOPS_IN_METRICS } from "./limits.js";
import type { TurnQueue } from "./queue.js";
import type { RunControl } from "./run-control.js";

type Readings = Readonly<Record<string, number>>;

/** No label's value comes from a request, a webhook or a sandbox. */
export function createMetrics(control: RunControl, queue: TurnQueue, inbox: Inbox) {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const about = (name: string, help: string, ...labelNames: string[]) => ({
    name: `mayfly_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  /** Read at each scrape, from whatever keeps the count. */
  const mirror = (
    Kind: typeof Gauge | typeof Counter,
    config: ReturnType<typeof about>,
    read: () => Readings | Promise<Readings>,
  ) => {
    const metric: Pick<Counter, "reset" | "labels"> = new Kind({
      ...config,
      async collect() {
        const readings = await read();
        metric.reset();
        for (const [label, count] of Object.entries(readings)) metric.labels(label).inc(count);
      },
    });
  };

  mirror(Gauge, about("runs", "Stored runs.", "state"), async () => {
    const { counts, unreadable } = await control.listRuns({ limit: 0 });
    return { ...counts, unreadable: unreadable.length };
  });
  mirror(Gauge, about("loops", "Loops.", "state"), () => {
    const counts = { ready: 0, running: 0, paused: 0, frozen: 0, capped: 0, broken: 0 };
    for (const { state } of listLoops(control.options.places, { turns: 0 })) counts[state]++;
    return counts;
  });
  mirror(Gauge, about("queue", "What runs or waits.", "place"), () => ({
    running: queue.running,
    loops_waiting: queue.waiting,
    deliveries_waiting: inbox.counters().waiting,
  }));
  mirror(Counter, about("deliveries_total", "Webhook deliveries.", "outcome"), () => inbox.counters().received);
  mirror(
    Counter,
    about("delivery_turns_total", "Turns that deliveries asked for.", "outcome"),
    () => inbox.counters().turns,
  );

  const turns = new Counter(about("turns_total", "Turns that this process ran.", "loop", "outcome"));
  const spend = new Counter(about("spend_usd_total", "What those turns cost.", "loop"));
  const buckets = [10, 60, 300, 900, 1800, 3600, 14_400];
  const durations = new Histogram({ ...about("turn_duration_seconds", "How long they took."), buckets });
  const requests = new Counter(about("http_requests_total", "Requests, by the reply's status.", "status"));
  const notifications = new Counter(about("notifications_total", "Tries to notify.", "outcome"));
  const namedLoops = new Set<string>();

  return {
    registry,
    countNotification: (outcome: string) => notifications.inc({ outcome }),
    countTurn({ loop: name, outcome, usd, durationMs }: TurnResult): void {
      if (namedLoops.size < MAX_LOOPS_IN_METRICS) namedLoops.add(name);
      const loop = namedLoops.has(name) ? name : "other";
      turns.inc({ loop, outcome });
      spend.inc({ loop }, usd);
      if (durationMs !== undefined) durations.observe(durationMs / 1000);
    },
    countRequests: (async (c, next) => {
      await next();
      requests.inc({ status: c.res.status });
    }) satisfies MiddlewareHandler,
  };
}
export type Metrics = ReturnType<typeof createMetrics>;
