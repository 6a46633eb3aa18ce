import type { EventBody } from "./journal-format.js";
import { MAX_RESULT_ITEMS } from "./limits.js";
import type { Denial } from "./result.js";

function subjectOf(event: EventBody): string | undefined {
  if (event.type === "net.http" || event.type === "net.connect") return event.host;
  return event.type === "repo.pushed" ? `push to ${event.ref}` : undefined;
}

/** Folds a refused request or push into the result's short list of them. */
export function tallyDenial(denials: Denial[], event: EventBody): void {
  if (!("verdict" in event) || event.verdict !== "deny") return;
  const what = subjectOf(event);
  if (what === undefined) return;
  const { reason, suggestion } = event;
  const known = denials.find((each) => each.what === what && each.reason === reason && each.suggestion === suggestion);
  if (known) known.count++;
  else if (denials.length < MAX_RESULT_ITEMS) denials.push({ what, reason, suggestion, count: 1 });
}
