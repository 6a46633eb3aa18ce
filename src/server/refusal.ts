import type { ContentfulStatusCode } from "hono/utils/http-status";
import type * as z from "zod";
import { type ErrorReport, toMayflyError } from "../base/errors.js";

/** A request that is turned away, with what both a script and a person need. */
export class Refusal extends Error implements ErrorReport {
  constructor(
    readonly status: ContentfulStatusCode,
    readonly code: string,
    message: string,
    readonly remedy: string,
  ) {
    super(message);
  }

  toJSON(): ErrorReport {
    return { code: this.code, message: this.message, remedy: this.remedy };
  }
}

const badRequest = (message: string) => new Refusal(400, "bad_arguments", message, "Correct it and try again.");

export function toRefusal(thrown: unknown): Refusal {
  if (thrown instanceof Refusal) return thrown;
  const { code, message, remedy, isInputError } = toMayflyError(thrown);
  if (code === "unknown_run" || code === "unknown_loop") return new Refusal(404, code, message, remedy);
  if (code === "second_person_required") return new Refusal(403, code, message, remedy);
  return new Refusal(code === "bad_arguments" ? 400 : isInputError ? 409 : 500, code, message, remedy);
}

export function checked<Schema extends z.ZodType>(schema: Schema, given: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(given);
  if (error === undefined) return data;
  throw badRequest(error.issues.map(({ path, message }) => `${path.join(".") || "The body"}: ${message}.`).join(" "));
}
