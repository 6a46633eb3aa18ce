import { loadOperator } from "../../engine/operator.js";
import { installDaemon } from "../../ops/systemd/daemon.js";
import { serve as runServer, type Serving } from "../../server/index.js";
import { DEFAULT_SERVE } from "../../spec/config/serve.js";
import { escapeLine } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { note, painterFor, printJson, printLines } from "../output.js";
import { runnerFor } from "../runner.js";
import { installOptionsOf, printInstalled, spellFlags, type UnitFlags } from "../units.js";
import { block } from "../views/layout.js";

interface Flags extends CommonFlags {
  readonly host?: string;
  readonly port?: number;
  readonly webhookHost?: string;
  readonly webhookPort?: number;
  readonly concurrency?: number;
}

function describe({ url, loginUrl, tokenFile, redirectUri, webhookUrls }: Serving): string[] {
  const paint = painterFor(process.stdout);
  // A log has other readers, and the link would let the first of them approve runs.
  const link = process.stdout.isTTY ? `${loginUrl} (works once, within an hour)` : "with the token in the file below";
  return [
    paint("bold", `Mayfly is serving on ${url}`),
    ...block(paint, "Log in", [redirectUri ? loginUrl : link]),
    ...block(paint, "Redirect", [redirectUri]),
    ...block(paint, "Token", [tokenFile]),
    ...block(paint, "Webhooks", webhookUrls),
  ];
}

export async function serve({ json, config, ...settings }: Flags): Promise<void> {
  const [stopping, cancelling] = [new AbortController(), new AbortController()];
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => {
      note(
        stopping.signal.aborted
          ? "Cancelling the turns under way."
          : "Stopping. Once more cancels the turns under way.",
      );
      (stopping.signal.aborted ? cancelling : stopping).abort();
    });
  }
  await runServer({
    config,
    settings,
    runner: await runnerFor({ config }),
    stopping: stopping.signal,
    cancelling: cancelling.signal,
    onServing: (serving) => void (json ? printJson(serving) : printLines(describe(serving))).catch(() => {}),
    log: (line) => process.stderr.write(`${new Date().toISOString()} ${escapeLine(line)}\n`),
  });
}

export async function install(flags: Flags & UnitFlags): Promise<void> {
  const { config, host, port, webhookHost, webhookPort, concurrency } = flags;
  const daemon = {
    name: "serve",
    flags: spellFlags({ host, port, "webhook-host": webhookHost, "webhook-port": webhookPort, concurrency }),
    drainMs: ((await loadOperator({ config })).config.serve ?? DEFAULT_SERVE).drainMs,
  } as const;
  await printInstalled(installDaemon({ config }, daemon, installOptionsOf(flags)), flags);
}
