import { type Context, Hono } from "hono";
import { isFrozen } from "../journal/freeze.js";
import { isLive, type RunResult } from "../journal/result.js";
import { listLoops, pauseLoop, showLoop, unpauseLoop } from "../loops/index.js";
import { loadReportModel } from "../ops/report.js";
import { logOut } from "./access/sessions.js";
import { type Services, sendPatch } from "./api.js";
import type { PageEnv } from "./env.js";
import { DELIVERIES_IN_A_PAGE, TURNS_IN_A_PLOT, TURNS_IN_A_STRIP } from "./limits.js";
import { checked } from "./refusal.js";
import { readReview } from "./review.js";
import { decisionSchema, filterOf, reasonSchema } from "./run-control.js";
import { deliveriesPage } from "./views/deliveries.js";
import { notice, type Page, renderPage } from "./views/layout.js";
import { loopPage, loopsPage } from "./views/loops.js";
import { nowPage } from "./views/now.js";
import { logsPage, reportPage, reviewPage } from "./views/run.js";
import { runsPage } from "./views/runs.js";
import { statsPage } from "./views/stats.js";

type PageContext = Context<PageEnv>;

const formOf = async (c: PageContext) => Object.fromEntries(new URLSearchParams(await c.req.text()));
const goTo = (c: PageContext, ...parts: string[]) =>
  c.redirect(`${c.var.visit.base}/${parts.map(encodeURIComponent).join("/")}`, 303);

export function pageRoutes({ control, inbox, streams }: Services): Hono<PageEnv> {
  const { places, stopping } = control.options;
  const show = (c: PageContext, page: Page) => {
    const notices = [
      isFrozen(places.home) && notice("bad", "Mayfly is frozen: nothing starts until `mayfly freeze --lift`."),
      stopping.aborted && notice("warn", "The server is stopping, and starts no more turns."),
      control.staleness && notice("warn", `The fleet's runs may be out of date: ${control.staleness}`),
    ];
    return c.html(renderPage(c.var.visit, { ...page, body: [notices, page.body] }));
  };
  const showReport = async (c: PageContext, result: RunResult) =>
    show(
      c,
      isLive(result.state)
        ? logsPage(c.var.visit, result)
        : reportPage(c.var.visit, result, await loadReportModel(result)),
    );
  const loops = () => listLoops(places, { turns: TURNS_IN_A_STRIP });

  const pages = new Hono<PageEnv>()
    .get("/", async (c) => show(c, await nowPage(c.var.visit, (query) => control.listRuns(query), loops())))
    .post("/logout", logOut)
    .get("/runs", async (c) => show(c, runsPage(c.var.visit, filterOf(c), await control.findRuns(filterOf(c)))))
    .get("/runs/:id", async (c) => {
      const result = await control.readRun(c.req.param("id"));
      const review = await readReview(result);
      return review ? show(c, reviewPage(c.var.visit, result, review)) : showReport(c, result);
    })
    .get("/runs/:id/report", async (c) => showReport(c, await control.readRun(c.req.param("id"))))
    .get("/runs/:id/logs", async (c) => show(c, logsPage(c.var.visit, await control.readRun(c.req.param("id")))))
    .get("/runs/:id/stream", (c) => streams.respond(c, c.req.param("id")))
    .get("/runs/:id/diff", async (c) => sendPatch(c, await control.readRun(c.req.param("id"))))
    .post("/runs/:id/stop", async (c) => {
      const stopped = await control.stop(c.req.param("id"));
      return "id" in stopped ? goTo(c, "runs", stopped.id) : goTo(c, "runs");
    })
    .get("/loops", (c) => show(c, loopsPage(c.var.visit, loops())))
    .get("/loops/:name", (c) =>
      show(c, loopPage(c.var.visit, showLoop(places, c.req.param("name"), { turns: TURNS_IN_A_PLOT }))),
    )
    .post("/loops/:name/pause", async (c) => {
      await pauseLoop(places, c.req.param("name"), checked(reasonSchema, await formOf(c)).reason);
      return goTo(c, "loops", c.req.param("name"));
    })
    .post("/loops/:name/unpause", async (c) => {
      await unpauseLoop(places, c.req.param("name"));
      return goTo(c, "loops", c.req.param("name"));
    })
    .get("/deliveries", (c) => show(c, deliveriesPage(c.var.visit, inbox.routes, inbox.recent(DELIVERIES_IN_A_PAGE))))
    .get("/stats", async (c) => show(c, statsPage(c.var.visit, filterOf(c), await control.measureRuns(filterOf(c)))));
  for (const verdict of ["approve", "reject"] as const) {
    pages.post(`/runs/:id/${verdict}`, async (c) => {
      const { id } = await control.decide(
        verdict,
        c.req.param("id"),
        checked(decisionSchema, await formOf(c)),
        "web page",
      );
      return goTo(c, "runs", id);
    });
  }
  return pages;
}
