import { formatDuration } from "../../core/units.js";
import type { Figures } from "./index.js";

/** Names one of the bands into which runs are sorted by their length. */
export function lengthName({ fromMs, belowMs }: Figures["byLength"][number]): string {
  if (belowMs === null) return `${formatDuration(fromMs)} or more`;
  return fromMs === 0 ? `under ${formatDuration(belowMs)}` : `${formatDuration(fromMs)} to ${formatDuration(belowMs)}`;
}
