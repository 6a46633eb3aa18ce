import type { StoredEvent } from "../journal/stored-event.js";
import type { Period } from "./audit/period.js";
import { type Question, questionsOf, type Search } from "./search/questions.js";
import { usesOf } from "./search/uses.js";

export interface EventFilter extends Period, Pick<Search, "host" | "package" | "secret"> {
  readonly denied?: boolean | undefined;
  /** Whole types, or families such as `net`. */
  readonly types?: readonly string[] | undefined;
  readonly phase?: string | undefined;
  /** A glob for a file or a URL's path. */
  readonly path?: string | undefined;
}

type Test = (event: StoredEvent) => boolean;

export const asksWhatWasTouched = ({ host, path, package: name, secret }: EventFilter): boolean =>
  [host, path, name, secret].some((part) => part !== undefined);

const testUses =
  ({ matchers }: Question): Test =>
  (event) => {
    for (const use of usesOf(event))
      if (matchers.some(({ kind, matches }) => kind === use.kind && matches(use.text))) return true;
    return false;
  };

function testTypes(types: readonly string[]): Test {
  const families = types.map((type) => `${type.replace(/\.?\*?$/, "")}.`);
  return ({ type }) => families.some((family) => `${type}.`.startsWith(family));
}

/** An event must pass every part that is given. */
export function compileFilter(filter: EventFilter): Test {
  const { denied, types, phase, sinceMs, untilMs } = filter;
  const parts: (Test | false | undefined)[] = [
    denied && (({ verdict }) => verdict === "deny"),
    phase !== undefined && ((event) => event.phase === phase),
    types && testTypes(types),
    ...questionsOf(filter).map(testUses),
    // Written so that an event whose time cannot be read is shown.
    sinceMs !== undefined && (({ time }) => !(Date.parse(time) < sinceMs)),
    untilMs !== undefined && (({ time }) => !(Date.parse(time) > untilMs)),
  ];
  const tests = parts.filter((part) => typeof part === "function");
  return (event) => tests.every((test) => test(event));
}
