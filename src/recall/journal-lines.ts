import { lineBatches } from "../journal/lines.js";
import { readEvent, type StoredEvent } from "../journal/stored-event.js";

/** The supervisor's events of these types. The rest, which may be millions, are not parsed. */
export function* eventsOfTypes(dir: string, types: readonly string[]): Generator<StoredEvent | undefined> {
  const marks = types.map((type) => Buffer.from(`"type":"${type}"`));
  for (const lines of lineBatches(dir)) {
    for (const line of lines) {
      if (!marks.some((mark) => line.includes(mark))) continue;
      const event = readEvent(line);
      // A line that cannot be read comes as nothing, for a caller that must not miss one.
      if (!event || (event.source === "controller" && types.includes(event.type))) yield event;
    }
  }
}
