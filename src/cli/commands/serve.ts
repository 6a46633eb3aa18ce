import { serve as runServer, type Serving } from "../../loop/serve/index.js";
import { escapeLine } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { block, note, painterFor, printJson, printLines } from "../output.js";
import { runnerFor } from "../runner.js";

interface Flags extends CommonFlags {
  readonly host?: string;
  readonly port?: number;
  readonly webhookHost?: string;
  readonly webhookPort?: number;
  readonly concurrency?: number;
}

function describe({ url, loginUrl, tokenFile, webhookUrls }: Serving): string[] {
  const paint = painterFor(process.stdout);
  return [
    paint("bold", `Mayfly is serving on ${url}`),
    ...block(paint, "Log in", [`${loginUrl} (works for an hour)`]),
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
