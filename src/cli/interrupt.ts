import { note } from "./output.js";

/** Turns Ctrl-C and its like into a signal. Pressing it again changes nothing, as the clean-up must finish. */
export function abortOnInterrupt(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => {
      note(controller.signal.aborted ? "Still cleaning up." : "Stopping and cleaning up.");
      controller.abort();
    });
  }
  return controller.signal;
}
