import { MAX_READING_BYTES } from "../server/hooks/limits.js";
import { MAX_BODY_BYTES } from "../server/limits.js";
import type { HttpRequest } from "../server/messages.js";

let heldBytes = 0;

/** Reads a body from a sender who is not yet known. Large ones share a further cap, which cannot lock out the rest. */
export async function readBody(request: Request, maxBytes: number): Promise<HttpRequest["body"]> {
  if (Number(request.headers.get("content-length")) > maxBytes) return "oversized";
  const reader = request.body?.getReader();
  if (reader === undefined) return Buffer.alloc(0);
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      bytes += next.value.length;
      heldBytes += next.value.length;
      if (bytes > maxBytes) return "oversized";
      if (heldBytes > MAX_READING_BYTES && bytes > MAX_BODY_BYTES) return "overloaded";
      chunks.push(next.value);
    }
    return Buffer.concat(chunks);
  } catch {
    return "malformed";
  } finally {
    heldBytes -= bytes;
  }
}
