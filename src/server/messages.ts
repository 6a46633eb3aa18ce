// What passes between the supervisor and the `server` child.
import * as z from "zod";
import { listOf } from "../base/list-schema.js";
import { MAX_ALERT_BYTES, MAX_DELIVERY_BYTES } from "./hooks/limits.js";
import { MAX_BODY_BYTES, MAX_HEAD_BYTES, MAX_TASK_BODY_BYTES } from "./limits.js";

const TAKES_A_TASK = /^\/(api\/(runs|check|why|search)|s\/\w+\/start|(api|s\/\w+)\/runs\/\w+\/(again|continue))\/?$/;

export function maxBodyBytes(path: string): number {
  if (TAKES_A_TASK.test(path.replace(/\?.*/s, ""))) return MAX_TASK_BODY_BYTES;
  if (!path.startsWith("/hooks/")) return MAX_BODY_BYTES;
  return path.startsWith("/hooks/alert/") ? MAX_ALERT_BYTES : MAX_DELIVERY_BYTES;
}

export const requestSchema = z
  .strictObject({
    method: z.enum(["GET", "HEAD", "POST", "OTHER"]),
    /** With its query. */
    path: z.string().startsWith("/").max(MAX_HEAD_BYTES),
    headers: listOf(z.tuple([z.string().min(1), z.string()]), MAX_HEAD_BYTES).refine(
      (headers) => headers.flat().join("").length <= MAX_HEAD_BYTES,
    ),
    /** Its bytes, or why they were not read. */
    body: z.union([z.instanceof(Buffer), z.enum(["oversized", "overloaded", "malformed"])]),
  })
  .refine(({ path, body }) => typeof body === "string" || body.length <= maxBodyBytes(path));
export type HttpRequest = z.output<typeof requestSchema>;

export interface HttpReply {
  readonly status: number;
  readonly headers: [string, string][];
  readonly body: Buffer | "streamed" | null;
}

/** For one connection, and one call at a time. */
export interface Responder {
  respond(request: HttpRequest): Promise<HttpReply>;
  /** The next piece of a streamed body, or nothing at its end. */
  readMore(): Promise<Uint8Array | undefined>;
}
