import * as z from "zod";
import { parseJson } from "../../../base/json.js";
import { decompress } from "../encodings.js";
import { type Denial, isDenial, type Reply, type Request } from "../messages.js";
import type { Api } from "./apis.js";
import { collect, withJsonBody } from "./bodies.js";
import { fieldOf, isSet, type JsonObject } from "./json.js";
import { MAX_HELD_BYTES } from "./limits.js";
import { outageOf, type Try } from "./outages.js";

/** The providers call their count an estimate. */
const COUNT_MARGIN = 1.1;

const countSchema = z.int().positive();

/** Gemini names the model and the action in the path, and takes a whole call only inside another field. */
function countingCall(path: string, suffix: string, prompt: JsonObject) {
  if (!suffix.startsWith(":")) return { path: path.replace(/\/*$/, suffix), body: prompt };
  const [, start = path, model] = /^(.*\/(models\/[^/:]+)):\w+$/.exec(path) ?? [];
  const isVertex = path.includes("/publishers/");
  return {
    path: start + suffix,
    query: "",
    body: isVertex ? prompt : { generateContentRequest: { ...prompt, model } },
  };
}

async function readJson({ headers, body = [] }: Reply): Promise<unknown> {
  let room = MAX_HELD_BYTES;
  const claim = (bytes: number) => {
    room -= bytes;
    return room >= 0;
  };
  const bytes = await collect(decompress(headers, body)?.body ?? [], claim);
  return isDenial(bytes) ? undefined : parseJson(bytes.toString());
}

/** Asks the host's free counting endpoint for the most tokens that a call's prompt has. Gives nothing if it cannot say. */
export async function countTokens(
  { counting }: Api,
  request: Request,
  call: JsonObject,
  send: (request: Request) => Promise<Reply | Denial>,
): Promise<Try<number | undefined>> {
  const unknown = { result: () => undefined };
  if (!counting) return unknown;
  const prompt = Object.fromEntries(counting.fields.filter((name) => isSet(call[name])).map((x) => [x, call[x]]));
  const { body, ...place } = countingCall(request.path, counting.suffix, prompt);
  try {
    const reply = await send(withJsonBody({ ...request, ...place }, body));
    if (isDenial(reply)) return unknown;
    const json = await readJson(reply);
    if (reply.status !== 200) return { ...unknown, outage: outageOf(reply, fieldOf(json, "error")) };
    const tokens = countSchema.safeParse(
      ["input_tokens", "inputTokens", "totalTokens"].map((name) => fieldOf(json, name)).find(isSet),
    ).data;
    return { result: () => tokens && Math.ceil(tokens * COUNT_MARGIN) };
  } catch {
    return { ...unknown, outage: { cause: "no answer" } };
  }
}
