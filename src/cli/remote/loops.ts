import * as z from "zod";
import type { LoopDetail, LoopSummary } from "../../loops/index.js";
import * as replies from "../../server/api-replies.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printJson, printLines } from "../output.js";
import { describeLoop, listOfLoops } from "../views/loop.js";
import { Client } from "./client.js";
import { refuseFlags } from "./local-only.js";

async function askAbout(name: string, rest: string, body?: object): Promise<LoopDetail> {
  const loop = await (await Client.open()).ask(`/api/loops/${encodeURIComponent(name)}${rest}`, replies.loop, { body });
  return loop as unknown as LoopDetail;
}

export async function ls({ json }: CommonFlags): Promise<void> {
  const loops = (await (await Client.open()).ask("/api/loops", z.array(replies.loop))) as LoopSummary[];
  await (json ? printJson(loops) : printLines(listOfLoops(loops)));
}

export async function show(name: string, flags: CommonFlags & { turns?: number }): Promise<void> {
  refuseFlags(flags, "memory");
  const whole = await askAbout(name, "");
  const loop = { ...whole, turns: whole.turns.slice(0, flags.turns ?? 20) };
  await (flags.json ? printJson(loop) : printLines(describeLoop(loop, painterFor(process.stdout))));
}

export async function pause(name: string, { json, reason }: CommonFlags & { reason?: string }): Promise<void> {
  const loop = await askAbout(name, "/pause", { reason });
  await (json ? printJson(loop) : printLines([`Paused ${name}. A turn under way goes on to its end.`]));
}

export async function unpause(name: string, { json }: CommonFlags): Promise<void> {
  const loop = await askAbout(name, "/unpause", {});
  await (json ? printJson(loop) : printLines([`Unpaused ${name}.`]));
}
