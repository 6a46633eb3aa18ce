import * as z from "zod";
import { MayflyError } from "../../base/errors.js";
import type { LoopDetail, LoopSummary } from "../../loops/index.js";
import * as replies from "../../server/api-replies.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printJson, printLines } from "../output.js";
import { describeLoop, listOfLoops } from "../views/loop.js";
import { type Asking, Client } from "./client.js";

async function askAbout(name: string, rest: string, asking: Asking): Promise<LoopDetail> {
  // These would name another route.
  if (/^\.{0,2}$/.test(name))
    throw new MayflyError("unknown_loop", `No loop is named "${name}".`, "List them with `mayfly loop ls`.");
  const loop = await (await Client.open()).ask(`/api/loops/${encodeURIComponent(name)}${rest}`, replies.loop, asking);
  return loop as unknown as LoopDetail;
}

export async function ls({ json }: CommonFlags): Promise<void> {
  const loops = (await (await Client.open()).ask("/api/loops", z.array(replies.loop))) as LoopSummary[];
  await (json ? printJson(loops) : printLines(listOfLoops(loops)));
}

export async function show(name: string, flags: CommonFlags & { turns?: number; memory?: number }): Promise<void> {
  const loop = await askAbout(name, "", { query: { turns: flags.turns ?? 20, memory: flags.memory } });
  await (flags.json ? printJson(loop) : printLines(describeLoop(loop, painterFor(process.stdout))));
}

export async function pause(name: string, { json, reason }: CommonFlags & { reason?: string }): Promise<void> {
  const loop = await askAbout(name, "/pause", { body: { reason } });
  await (json ? printJson(loop) : printLines([`Paused ${name}. A turn under way goes on to its end.`]));
}

export async function unpause(name: string, { json }: CommonFlags): Promise<void> {
  const loop = await askAbout(name, "/unpause", { body: {} });
  await (json ? printJson(loop) : printLines([`Unpaused ${name}.`]));
}
