import type { Context } from "hono";
import { grouped } from "../reports/audit/values.js";
import type { PageEnv } from "./env.js";
import { MAX_REASON_CHARACTERS } from "./limits.js";
import { toRefusal } from "./refusal.js";
import type { Refused } from "./views/fields.js";

export type Values = Readonly<Record<string, string>>;

/** A browser sends each line break as two characters. */
export async function valuesOf(c: Context): Promise<Values> {
  const sent = [...new URLSearchParams(await c.req.text())].filter(([name]) => name !== "csrf");
  return Object.fromEntries(sent.map(([name, value]) => [name, value.replace(/\r\n?/g, "\n")]));
}

const WHEN_BLANK: Values = {
  by: "Give your name, for the record.",
  repo: "Give the repository's URL.",
  task: "Give the task's text.",
  next: "Say what the agent is to do next.",
};

function findMistake(values: Values): Pick<Refused, "field" | "message"> | undefined {
  const blank = Object.keys(WHEN_BLANK).find((name) => values[name]?.trim() === "");
  if (blank) return { field: blank, message: WHEN_BLANK[blank] ?? "" };
  if (/\p{C}/u.test(values.by ?? "")) return { field: "by", message: "A name is one line of plain text." };
  const { length } = values.reason?.trim() ?? "";
  if (length <= MAX_REASON_CHARACTERS) return undefined;
  return {
    field: "reason",
    message: `That is ${grouped(length)} characters, and ${grouped(MAX_REASON_CHARACTERS)} fit.`,
  };
}

/** An error about one value starts with its name, as the API or the command line has it. */
function locate(message: string, values: Values): Pick<Refused, "field" | "message"> {
  const [, key, budget, problem = ""] = /^(?:(\w+):|--budget (\w+)) (.*)$/.exec(message) ?? [];
  const field = key ?? `budget.${budget}`;
  if (!Object.hasOwn(values, field)) return { field: undefined, message };
  return { field, message: budget ? `This ${problem}` : problem.charAt(0).toUpperCase() + problem.slice(1) };
}

/** Does what a form asks. If that is refused, its page is shown again with all that was typed. */
export async function submit(
  c: Context<PageEnv>,
  form: string,
  act: (values: Values) => Promise<Response>,
  showAgain: (refused: Refused) => Promise<Response>,
): Promise<Response> {
  const values = await valuesOf(c);
  const mistake = findMistake(values);
  try {
    if (mistake === undefined) return await act(values);
  } catch (error) {
    const { status, message, remedy } = toRefusal(error);
    if (status === 404 || status === 500) throw error;
    c.status(status);
    return showAgain({ form, values, remedy, ...locate(message, values) });
  }
  c.status(400);
  return showAgain({ form, values, remedy: "", ...mistake });
}
