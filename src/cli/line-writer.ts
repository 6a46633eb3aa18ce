import { tryToPrint } from "./output.js";

const BATCH_CHARACTERS = 32 * 1024;

/** Writes many lines to stdout in few system calls. */
export class LineWriter implements AsyncDisposable {
  /** Once this is false, lines are dropped. */
  hasReader = true;
  #batch = "";

  constructor(private readonly lineEnd = "\n") {}

  /** Wait for the promise, when there is one. */
  write(line: string): Promise<void> | undefined {
    this.#batch += line + this.lineEnd;
    return this.#batch.length >= BATCH_CHARACTERS ? this.flush() : undefined;
  }

  async flush(): Promise<void> {
    const batch = this.#batch;
    this.#batch = "";
    if (batch !== "" && this.hasReader) this.hasReader = await tryToPrint(batch);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.flush();
  }
}
