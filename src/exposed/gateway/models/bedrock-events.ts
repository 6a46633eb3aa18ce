import { parseJson } from "../../../base/json.js";
import { FrameCutter } from "../protocols/aws/event-stream.js";
import { fieldOf } from "./json.js";

const HEADERS_AT = 12;
/** A header as a frame holds it: its name, the type of a text, and the text's length. */
const IS_EVENT = Buffer.from("\x0d:message-type\x07\x00\x05event", "latin1");

function eventOf(frame: Buffer): string {
  const payloadAt = HEADERS_AT + frame.readUInt32BE(4);
  const payload = parseJson(frame.toString("utf8", payloadAt, frame.length - 4));
  if (!frame.subarray(HEADERS_AT, payloadAt).includes(IS_EVENT)) {
    return JSON.stringify({ type: "error", error: { message: fieldOf(payload, "message") } });
  }
  const bytes = fieldOf(payload, "bytes");
  return typeof bytes === "string" ? Buffer.from(bytes, "base64").toString() : "";
}

/** Bedrock wraps each of the model's events in a frame. This gives them as the model's own API would send them. */
export class BedrockEvents {
  readonly #cutter = new FrameCutter();

  write(chunk: Buffer): string {
    return [...this.#cutter.push(chunk)].map((frame) => `data: ${eventOf(frame).replace(/[\r\n]/g, " ")}\n\n`).join("");
  }
}
