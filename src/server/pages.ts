import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Context, Hono } from "hono";
import { heldPath } from "../engine/grants/held.js";
import { isFrozen } from "../journal/freeze.js";
import { forbidden } from "./access/asker.js";
import { logOut } from "./access/sessions.js";
import type { Services } from "./api.js";
import type { PageEnv } from "./env.js";
import { submit, valuesOf } from "./forms.js";
import { TURNS_IN_A_PLOT, TURNS_IN_A_STRIP } from "./limits.js";
import { RUNS_FOR_SUGGESTIONS } from "./page-limits.js";
import { filterOf } from "./run-filter.js";
import { goTo, runPages, type Show } from "./run-pages.js";
import { deliveriesPage } from "./views/deliveries.js";
import type { Refused } from "./views/fields.js";
import { notice, renderPage } from "./views/layout.js";
import { loopPage, loopsPage } from "./views/loops.js";
import { nowPage } from "./views/now.js";
import type { CurrentRuns } from "./views/run-rows.js";
import { runsPage } from "./views/runs.js";
import { type Draft, startPage } from "./views/start.js";
import { statsPage } from "./views/stats.js";

type PageContext = Context<PageEnv>;

async function currentRunsOf(c: PageContext, turns: readonly { runId?: string | undefined }[]): Promise<CurrentRuns> {
  const { runs } = await c.var.actions.listRuns({ ids: turns.flatMap(({ runId }) => runId ?? []) });
  return new Map(runs.map((run) => [run.id, run]));
}

async function draftFrom(c: PageContext, reference: string | undefined): Promise<Draft> {
  if (reference === undefined) return {};
  const { dir, repository } = await c.var.actions.readRun(reference);
  const read = (name: string) => (existsSync(join(dir, name)) ? readFileSync(join(dir, name), "utf8") : undefined);
  return { repo: repository ?? undefined, task: read("task.yaml"), prompt: read("prompt.txt") };
}

export function pageRoutes(services: Services): Hono<PageEnv> {
  const { control, inbox } = services;
  const { places, stopping } = control.options;
  const show: Show = async (c, page) => {
    // The cause may name a run of any repository.
    const why = c.var.asker.mayEverywhere("view") ? `: ${control.staleness}` : ".";
    const notices = [
      isFrozen(places.home) && notice("bad", "Mayfly is frozen: nothing starts until `mayfly freeze --lift`."),
      stopping.aborted && notice("warn", "The server is stopping, and starts no more turns."),
      control.staleness && notice("warn", `The fleet's runs may be out of date${why}`),
    ];
    return c.html(renderPage(c.var.visit, { ...page, body: [notices, page.body] }));
  };
  const showStart = async (c: PageContext, refused?: Refused) => {
    const { asker, actions, visit } = c.var;
    if (!asker.mayAnywhere("run")) throw forbidden(asker, "run", "any repository");
    const { runs } = await actions.listRuns({ limit: RUNS_FOR_SUGGESTIONS });
    const used = runs.flatMap(({ repository }) => (repository && asker.may("run", repository) ? [repository] : []));
    return show(c, startPage(visit, await draftFrom(c, c.req.query("from")), [...new Set(used)], refused));
  };

  return new Hono<PageEnv>()
    .use((c, next) => {
      c.set("visit", { ...c.var.visit, asker: c.var.asker });
      return next();
    })
    .get("/", async (c) => {
      const { visit, actions } = c.var;
      // Most runs never hold one, and then their journals need not be read.
      const holdsRequest = async (id: string) =>
        existsSync(dirname(heldPath(join(places.home, "runs", id), id))) &&
        (await actions.listQuestions(id)).held.length > 0;
      return show(
        c,
        await nowPage(visit, (query) => actions.listRuns(query), actions.listLoops(TURNS_IN_A_STRIP), holdsRequest),
      );
    })
    .post("/logout", logOut)
    .get("/start", (c) => showStart(c))
    .post("/start", (c) =>
      submit(
        c,
        "start",
        async ({ repo, task, prompt }) => goTo(c, "runs", (await c.var.actions.start({ repo, task, prompt })).id),
        (refused) => showStart(c, refused),
      ),
    )
    .get("/runs", async (c) => show(c, runsPage(c.var.visit, filterOf(c), await c.var.actions.findRuns(filterOf(c)))))
    .route("/runs/:id", runPages(services, show))
    .get("/loops", (c) => show(c, loopsPage(c.var.visit, c.var.actions.listLoops(TURNS_IN_A_STRIP))))
    .get("/loops/:name", async (c) => {
      const loop = c.var.actions.showLoop(c.req.param("name"), TURNS_IN_A_PLOT);
      return show(c, loopPage(c.var.visit, loop, await currentRunsOf(c, loop.turns)));
    })
    .post("/loops/:name/pause", async (c) => {
      await c.var.actions.pauseLoop(c.req.param("name"), await valuesOf(c));
      return goTo(c, "loops", c.req.param("name"));
    })
    .post("/loops/:name/unpause", async (c) => {
      await c.var.actions.unpauseLoop(c.req.param("name"));
      return goTo(c, "loops", c.req.param("name"));
    })
    .get("/deliveries", async (c) => {
      const deliveries = c.var.actions.listDeliveries();
      const runs = await currentRunsOf(
        c,
        deliveries.flatMap(({ turns }) => turns),
      );
      return show(c, deliveriesPage(c.var.visit, inbox.routes, deliveries, runs));
    })
    .get("/stats", async (c) =>
      show(c, statsPage(c.var.visit, filterOf(c), await c.var.actions.measureRuns(filterOf(c)))),
    );
}
