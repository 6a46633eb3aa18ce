import type { Reply } from "../messages.js";

export function jsonReply(status: number, value: unknown): Reply {
  const body = Buffer.from(JSON.stringify(value));
  const headers = [
    ["content-type", "application/json"],
    ["content-length", String(body.length)],
  ] as const;
  return { status, headers, body: [body], trailers: () => [] };
}
