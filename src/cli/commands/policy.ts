import { parse } from "yaml";
import { findPlaces } from "../../base/places.js";
import { findRunFolder } from "../../journal/run-folders.js";
import type { Question } from "../../ops/why.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printAnswer, printJson, printLines } from "../output.js";
import { reportProblems } from "../views/problems.js";
import { describeAnswers } from "../views/why.js";

interface WhyFlags extends CommonFlags, Omit<Question, "target"> {
  readonly task?: string;
  readonly repo?: string;
}

export async function why(target: string, { task, repo, config, json, ...question }: WhyFlags): Promise<void> {
  const [{ planTask }, { explainTarget }] = await Promise.all([
    import("../../engine/plan.js"),
    import("../../ops/why.js"),
  ]);
  const plan = await planTask({ task, repo, config });
  const answers = explainTarget(plan.grant, { ...question, target });
  if (json) return printJson({ task: plan.task.path, answers });
  await printLines(describeAnswers(target, answers, painterFor(process.stdout)));
}

export async function learn(id: string, flags: CommonFlags): Promise<number> {
  const run = findRunFolder(findPlaces().home, id, ["runs", "execs"]);
  const { yaml, problems } = await (await import("../../ops/learn.js")).learnFromRun(run);
  await (flags.json ? printJson({ id: run.id, policy: parse(yaml), yaml }) : printAnswer(yaml));
  return reportProblems(run.id, problems);
}
