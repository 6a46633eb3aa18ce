/** From dotted paths in a JSON value to what must be there. */
export type Condition = Readonly<Record<string, string | number | boolean>>;

/** The wordings are templates: `{a.b|c}` is the first of those paths that holds text, a number or a flag. */
export interface Wording {
  readonly when?: Condition | undefined;
  /** A line of progress. */
  readonly step?: string | undefined;
}

/** How to read one JSON line of an agent's output. The first rule whose `when` holds is used. */
export interface OutputRule extends Wording {
  /** The agent has failed, whatever its exit code and whatever follows. */
  readonly error?: string | undefined;
  /** The agent has finished. Without such a line it has failed. */
  readonly result?: string | undefined;
  /** The agent's message to whoever reviews its work. The last one counts. */
  readonly closing?: string | undefined;
  /** A piece of a message that comes in several lines. Joined, they are a step and the closing message. */
  readonly fragment?: string | undefined;
  /** The path of a list, whose items are worded by `items`. */
  readonly each?: string | undefined;
  readonly items?: readonly Wording[] | undefined;
}
