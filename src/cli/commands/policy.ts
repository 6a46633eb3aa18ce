import { parse } from "yaml";
import { findPlaces } from "../../base/places.js";
import { findRunFolder } from "../../journal/run-folders.js";
import type { Answer, Question } from "../../ops/why.js";
import type { Lesson } from "../../reports/learn/learn.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printAnswer, printJson, printLines } from "../output.js";
import { reportProblems } from "../views/problems.js";
import { describeAnswers } from "../views/why.js";

export interface WhyFlags extends CommonFlags, Omit<Question, "target"> {
  readonly task?: string;
  readonly repo?: string;
}

export const printWhy = (task: string, target: string, answers: readonly Answer[], json?: boolean): Promise<void> =>
  json ? printJson({ task, answers }) : printLines(describeAnswers(target, answers, painterFor(process.stdout)));

export async function printLesson(
  id: string,
  { yaml, problems }: Pick<Lesson, "yaml" | "problems">,
  { json }: CommonFlags,
): Promise<number> {
  await (json ? printJson({ id, policy: parse(yaml), yaml }) : printAnswer(yaml));
  return reportProblems(id, problems);
}

export async function why(target: string, { task, repo, config, json, ...question }: WhyFlags): Promise<void> {
  const [{ planTask }, { explainTarget }] = await Promise.all([
    import("../../engine/plan.js"),
    import("../../ops/why.js"),
  ]);
  const plan = await planTask({ task, repo, config });
  await printWhy(plan.task.path, target, explainTarget(plan.grant, { ...question, target }), json);
}

export async function learn(id: string, flags: CommonFlags): Promise<number> {
  const run = findRunFolder(findPlaces().home, id, ["runs", "execs"]);
  return printLesson(run.id, await (await import("../../ops/learn.js")).learnFromRun(run), flags);
}
