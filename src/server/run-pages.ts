// The pages of one run, and the forms on them.

import { type Context, Hono } from "hono";
import * as z from "zod";
import { deadlineSignal } from "../base/deadline.js";
import { isLive, type RunResult } from "../journal/result.js";
import { loadReportModel } from "../ops/report.js";
import { digestRun } from "../reports/audit/digest.js";
import { html } from "../reports/report/html.js";
import { type ListName, WHOLE_LISTS } from "../reports/report/whole-lists.js";
import { type Services, sendPatch } from "./api.js";
import { BaseChecks } from "./base-checks.js";
import type { PageEnv } from "./env.js";
import { submit, type Values } from "./forms.js";
import type { Progress } from "./jobs.js";
import { PROGRESS_PATIENCE_MS } from "./page-limits.js";
import { checked } from "./refusal.js";
import { readReview } from "./review.js";
import type { Refused } from "./views/fields.js";
import { notice, type Page } from "./views/layout.js";
import { questionCards } from "./views/questions.js";
import { type Extras, logsPage, reportPage, reviewPage, waitingPage, wholeListPage } from "./views/run.js";

type PageContext = Context<PageEnv>;
export type Show = (c: PageContext, page: Page) => Promise<Response>;

const listSchema = z.object({
  list: z.enum(Object.keys(WHOLE_LISTS) as ListName[]),
  offset: z.coerce.number().int().min(0).default(0),
});

export const goTo = (c: PageContext, ...parts: string[]): Response =>
  c.redirect(`${c.var.visit.base}/${parts.map(encodeURIComponent).join("/")}`, 303);

const referenceOf = (c: PageContext) => c.req.param("id") ?? "";
const readRun = (c: PageContext) => c.var.actions.readRun(referenceOf(c));

/** The server has been asked to start or resume it, and it waits for its turn. */
const hasNotBegun = ({ result, error, notices }: Progress) =>
  !result && !error && notices.every((each) => "progress" in each);

const rightsOver = ({ var: { actions } }: PageContext, result: RunResult) => ({
  whyNotApprove: actions.whyNotApprove(result),
  mayReject: actions.mayReject(result),
});

const budgetOf = (values: Values) =>
  Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) =>
      name.startsWith("budget.") ? [[name.slice("budget.".length), value.trim()]] : [],
    ),
  );

export function runPages({ control, streams }: Services, show: Show): Hono<PageEnv> {
  const baseChecks = new BaseChecks(control);

  async function reportOf(c: PageContext, result: RunResult, refused?: Refused): Promise<Page> {
    const { visit, actions } = c.var;
    const asked = {
      visit,
      id: result.id,
      rights: { ...rightsOver(c, result), mayAllow: actions.mayAllow(result) },
      refused,
    };
    const extras: Extras = { refused, questions: questionCards(asked, await actions.listQuestions(result.id)) };
    return isLive(result.state)
      ? logsPage(visit, result, extras)
      : reportPage(visit, result, await loadReportModel(result), extras);
  }

  async function mainPageOf(c: PageContext, result: RunResult, refused?: Refused): Promise<Page> {
    const [review, moved] = await Promise.all([
      readReview(result),
      result.state === "awaiting_approval" && baseChecks.check(result),
    ]);
    if (review === undefined) return reportOf(c, result, refused);
    const rights = { ...rightsOver(c, result), refused };
    return reviewPage(c.var.visit, result, { ...review, risks: [...(moved ? [moved] : []), ...review.risks] }, rights);
  }

  async function showRun(c: PageContext, refused?: Refused): Promise<Response> {
    const progress = await c.var.actions.readProgress(referenceOf(c), 0, deadlineSignal(PROGRESS_PATIENCE_MS));
    const { error } = progress;
    const result = await (progress.result ? readRun(c) : readRun(c).catch(() => undefined));
    if (result === undefined || (!isLive(result.state) && hasNotBegun(progress)))
      return show(c, waitingPage(referenceOf(c), progress));
    const page = await mainPageOf(c, result, refused);
    // The run may have moved on, so that its page no longer has the form that was refused.
    const untold = refused ? !html`${page.body}`.markup.includes('role="alert"') && refused : error;
    const body = [untold && notice("bad", `${untold.message} ${untold.remedy}`), page.body];
    return show(c, { ...page, body, address: refused && `${c.var.visit.base}/runs/${result.id}` });
  }

  /** `act` gives the run whose page comes next. */
  const onForm =
    (form: string, act: (c: PageContext, id: string, values: Values) => Promise<{ id: string }>) => (c: PageContext) =>
      submit(
        c,
        form,
        async (values) => goTo(c, "runs", (await act(c, referenceOf(c), values)).id),
        (refused) => showRun(c, refused),
      );
  const decide = (verdict: "approve" | "reject") =>
    onForm("decision", (c, id, values) => c.var.actions.decide(verdict, id, values, "web page"));

  return new Hono<PageEnv>()
    .get("/", (c) => showRun(c))
    .get("/report", async (c) => show(c, await reportOf(c, await readRun(c))))
    .get("/logs", async (c) => {
      const result = await readRun(c);
      return show(c, isLive(result.state) ? await reportOf(c, result) : logsPage(c.var.visit, result));
    })
    .get("/stream", (c) => streams.respond(c, referenceOf(c)))
    .get("/diff", async (c) => sendPatch(c, await readRun(c)))
    .get("/all/:list", async (c) => {
      const result = await readRun(c);
      const { list, offset } = checked(listSchema, { ...c.req.query(), list: c.req.param("list") });
      return show(c, wholeListPage(c.var.visit, result, await digestRun(result), list, offset));
    })
    .post("/stop", async (c) => {
      const stopped = await c.var.actions.stop(referenceOf(c));
      return "id" in stopped ? goTo(c, "runs", stopped.id) : goTo(c, "runs");
    })
    .post(
      "/allow",
      onForm("allow", (c, id, values) => c.var.actions.allow(id, { ...values, list: c.req.query("list") })),
    )
    .post(
      "/answer",
      onForm("answer", (c, id, values) => c.var.actions.answer(id, { ...values, allow: values.allow === "yes" })),
    )
    .post("/approve", decide("approve"))
    .post("/reject", decide("reject"))
    .post(
      "/resume",
      onForm("resume", (c, id, values) =>
        c.var.actions.resume(id, { budget: budgetOf(values), newImage: "newImage" in values }),
      ),
    )
    .post(
      "/continue",
      onForm("continue", (c, id, { next }) => c.var.actions.continue(id, { prompt: next })),
    )
    .post(
      "/again",
      onForm("again", (c, id) => c.var.actions.runAgain(id, {})),
    );
}
