import type { Logger } from "pino";

/** JSON lines on stderr, for a bug report. Loaded only when `MAYFLY_LOG=debug` asks for it. */
export async function openDebugLog(): Promise<Logger | undefined> {
  if (process.env.MAYFLY_LOG !== "debug") return undefined;
  const { pino } = await import("pino");
  return pino({ level: "debug", base: null }, process.stderr);
}
