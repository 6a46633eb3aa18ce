import type { Answer } from "../../ops/why.js";
import * as replies from "../../server/api-replies.js";
import { printLesson, printWhy, type WhyFlags } from "../commands/policy.js";
import type { CommonFlags } from "../flags.js";
import { Client, runPath } from "./client.js";
import { describeTask } from "./task.js";

export async function why(target: string, { task, repo, json, phase, method, request }: WhyFlags): Promise<void> {
  const sent = await describeTask(task, { repo });
  const body = { ...sent, target, phase, method, request };
  const { answers } = await (await Client.open()).ask("/api/why", replies.explanation, { body });
  await printWhy(sent.taskPath ?? task ?? "mayfly.yaml", target, answers as Answer[], json);
}

export async function learn(reference: string, flags: CommonFlags): Promise<number> {
  const lesson = await (await Client.open()).ask(runPath(reference, "/policy"), replies.lesson);
  return printLesson(lesson.id, lesson, flags);
}
