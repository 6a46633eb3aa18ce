// Every route of the API. Both the router and the OpenAPI description are made from this table.
import type { Context } from "hono";
import * as z from "zod";
import { loadSigningKey } from "../attest/receipt/keys.js";
import { listOwnKeys } from "../attest/receipt/public-keys.js";
import { readKeptText } from "../journal/kept-text.js";
import { readCurrentResult } from "../journal/recovery.js";
import { learnFromRun } from "../ops/learn.js";
import { loadReportModel } from "../ops/report.js";
import { readLog, streamDiff } from "../ops/stored-work.js";
import { renderReport } from "../reports/report/page.js";
import { endingSchema, serviceTokenSchema } from "./access/session-actions.js";
import type { Actions } from "./actions.js";
import { lacking, type Services, sendPatch, sendStream } from "./api.js";
import * as replies from "./api-replies.js";
import type { PageEnv } from "./env.js";
import { findEvidenceFile, listEvidenceFiles } from "./evidence-files.js";
import { TURNS_IN_A_PLOT } from "./limits.js";
import { checked, Refusal } from "./refusal.js";
import * as requests from "./requests.js";
import { readReview } from "./review.js";
import { filterOf, runFilterSchema } from "./run-filter.js";

export interface Call {
  readonly c: Context<PageEnv>;
  readonly actions: Actions;
  readonly services: Services;
  /** The run or loop that the path names. */
  readonly id: string;
  readonly body: unknown;
}

export interface ApiRoute {
  /** Such as `GET /runs/:id`. */
  readonly route: `${"GET" | "POST"} /${string}`;
  readonly operation: string;
  readonly summary: string;
  readonly query?: z.ZodType;
  readonly body?: z.ZodType;
  /** Of JSON, or else a media type. */
  readonly reply: z.ZodType | string;
  readonly status?: 202;
  /** Gives JSON's value, or a whole response. */
  answer(call: Call): unknown;
}

const progressQuery = z.object({ after: z.coerce.number().int().min(0).default(0) });
const fileQuery = z.object({ name: z.string() });
const diffQuery = z.object({
  commit: z.string().optional().describe("One of the run's commits, or of its kept work. Default: the whole change."),
});

async function commitsOf({ dir, base, commit }: Awaited<ReturnType<Actions["readRun"]>>) {
  return base === null || commit === null ? [] : readLog(dir, { base, commit });
}

async function sendDiff({ c, actions, id }: Call) {
  const result = await actions.readRun(id);
  const { commit } = checked(diffQuery, c.req.query());
  if (commit === undefined) return sendPatch(c, result);
  const isKept = result.kept?.some((item) => item.commit === commit);
  const base = isKept ? result.base : (await commitsOf(result)).find((each) => each.id === commit)?.parent;
  if (!base) throw new Refusal(404, "not_found", "The run has no such commit.", "Give the whole id of one of its own.");
  return sendStream(c, "text/plain; charset=utf-8", () => streamDiff(result.dir, { base, commit }));
}

function listKeys({ services }: Call) {
  const { places, runner } = services.control.options;
  const current = loadSigningKey(places.home).public;
  const keys = [current, ...listOwnKeys(places.home), ...(runner.fleet?.trustedKeys() ?? [])];
  return [...new Map(keys.map(({ id, pem }) => [id, { id, pem }])).values()];
}

const READING: readonly ApiRoute[] = [
  {
    route: "GET /runs",
    operation: "listRuns",
    summary: "List or search the runs that you may view, newest first",
    query: runFilterSchema,
    reply: replies.runPage,
    answer: ({ c, actions }) => actions.findRuns(filterOf(c)),
  },
  {
    route: "GET /stats",
    operation: "measureRuns",
    summary: "How those runs fare, by task, loop and agent",
    query: runFilterSchema,
    reply: replies.anyObject,
    answer: ({ c, actions }) => actions.measureRuns(filterOf(c)),
  },
  {
    route: "GET /journals",
    operation: "listJournals",
    summary: "The runs whose journals `mayfly audit --all` must read to answer a question",
    query: requests.journalsSchema,
    reply: replies.journals,
    answer: ({ c, actions }) => actions.listJournals(c.req.query()),
  },
  {
    route: "GET /runs/:id",
    operation: "showRun",
    summary: "A run's result so far",
    reply: replies.run,
    answer: async ({ actions, id }) => readCurrentResult(await actions.readRun(id)),
  },
  {
    route: "GET /runs/:id/progress",
    operation: "followRun",
    summary: "Wait up to 20 seconds for news of a run that was started or resumed here",
    query: progressQuery,
    reply: replies.progress,
    answer: ({ c, actions, id }) =>
      actions.readProgress(id, checked(progressQuery, c.req.query()).after, c.req.raw.signal),
  },
  {
    route: "GET /runs/:id/logs",
    operation: "followLogs",
    summary: "A run's output, as the events state, output and end",
    reply: "text/event-stream",
    answer: ({ c, services, id }) => services.streams.respond(c, id),
  },
  {
    route: "GET /runs/:id/diff",
    operation: "showDiff",
    summary: "A run's change, as a patch",
    query: diffQuery,
    reply: "text/plain",
    answer: sendDiff,
  },
  {
    route: "GET /runs/:id/commits",
    operation: "listCommits",
    summary: "A run's commits, oldest first",
    reply: replies.commits,
    answer: async ({ actions, id }) => commitsOf(await actions.readRun(id)),
  },
  {
    route: "GET /runs/:id/report",
    operation: "showAgentReport",
    summary: "The text that the agent wrote as its report",
    reply: z.object({ id: z.string(), report: z.string() }),
    async answer({ actions, id: reference }) {
      const { id, dir, report } = await actions.readRun(reference);
      if (report === undefined) throw lacking(id, "report");
      return { id, report: readKeptText(dir, report) };
    },
  },
  {
    route: "GET /runs/:id/page",
    operation: "renderReport",
    summary: "The HTML page that `mayfly report` writes",
    reply: replies.reportPage,
    async answer({ actions, id }) {
      const result = await actions.readRun(id);
      const model = await loadReportModel(result);
      return { id: result.id, html: renderReport(model), problems: model.digest.problems };
    },
  },
  {
    route: "GET /runs/:id/policy",
    operation: "learnPolicy",
    summary: "The narrowest policy that would have served a run",
    reply: replies.lesson,
    async answer({ actions, id: reference }) {
      const { id, dir } = await actions.readRun(reference);
      const { yaml, problems } = await learnFromRun({ id, dir });
      return { id, yaml, problems };
    },
  },
  {
    route: "GET /runs/:id/review",
    operation: "reviewRun",
    summary: "What a person needs to decide on a waiting run, without the diff",
    reply: replies.review,
    async answer({ actions, id }) {
      const result = await actions.readRun(id);
      const review = await readReview(result);
      if (review === undefined) throw lacking(result.id, "request for approval");
      return { ...review, diff: undefined };
    },
  },
  {
    route: "GET /runs/:id/evidence",
    operation: "listEvidence",
    summary: "The files of a run's evidence",
    reply: replies.evidence,
    async answer({ actions, id: reference }) {
      const { id, dir } = await actions.readRun(reference);
      return { id, files: listEvidenceFiles(dir) };
    },
  },
  {
    route: "GET /runs/:id/evidence/file",
    operation: "readEvidence",
    summary: "One of those files",
    query: fileQuery,
    reply: "application/octet-stream",
    async answer({ c, actions, id }) {
      const { dir } = await actions.readRun(id);
      return sendStream(c, "application/octet-stream", findEvidenceFile(dir, checked(fileQuery, c.req.query()).name));
    },
  },
  {
    route: "GET /keys",
    operation: "listKeys",
    summary: "The public keys that sign this server's receipts, its own current one first",
    reply: replies.keys,
    answer: listKeys,
  },
];

const started = { reply: replies.started, status: 202 } as const;

const RUNNING: readonly ApiRoute[] = [
  {
    route: "POST /check",
    operation: "checkTask",
    summary: "What a task would be granted under the server's config. Role: run",
    body: requests.startSchema,
    reply: replies.anyObject,
    answer: ({ actions, body }) => actions.check(body),
  },
  {
    route: "POST /why",
    operation: "explainPolicy",
    summary: "The rule that would decide a host, URL or path for a task. Role: run",
    body: requests.whySchema,
    reply: replies.explanation,
    answer: ({ actions, body }) => actions.explain(body),
  },
  {
    route: "POST /runs",
    operation: "startRun",
    summary: "Start a run. Role: run",
    body: requests.startSchema,
    ...started,
    answer: ({ actions, body }) => actions.start(body),
  },
  {
    route: "POST /runs/:id/again",
    operation: "runAgain",
    summary: "Start a new run of the same task. Role: run",
    body: requests.againSchema,
    ...started,
    answer: ({ actions, id, body }) => actions.runAgain(id, body),
  },
  {
    route: "POST /runs/:id/continue",
    operation: "continueRun",
    summary: "Start a new run on top of this one's work. Role: run",
    body: requests.continueSchema,
    ...started,
    answer: ({ actions, id, body }) => actions.continue(id, body),
  },
  {
    route: "POST /runs/:id/resume",
    operation: "resumeRun",
    summary: "Do what is missing of a blocked run. Role: run",
    body: requests.resumeSchema,
    ...started,
    answer: ({ actions, id, body }) => actions.resume(id, body),
  },
  {
    route: "POST /runs/:id/stop",
    operation: "stopRun",
    summary: "Stop a run, and wait for its clean-up. Role: run",
    reply: z.union([replies.run, z.object({ withdrawn: z.string() })]),
    answer: ({ actions, id }) => actions.stop(id),
  },
  {
    route: "POST /runs/:id/approve",
    operation: "approveRun",
    summary: "Approve and publish a commit that someone else asked for. Role: approve",
    body: requests.decisionSchema,
    reply: replies.run,
    answer: ({ actions, id, body }) => actions.decide("approve", id, body, "API"),
  },
  {
    route: "POST /runs/:id/reject",
    operation: "rejectRun",
    summary: "Reject a waiting commit. Role: approve, or run for your own",
    body: requests.decisionSchema,
    reply: replies.run,
    answer: ({ actions, id, body }) => actions.decide("reject", id, body, "API"),
  },
  {
    route: "GET /runs/:id/questions",
    operation: "listQuestions",
    summary: "The hosts that a run was denied or granted, and its requests that wait for a person",
    reply: replies.questions,
    answer: ({ actions, id }) => actions.listQuestions(id),
  },
  {
    route: "POST /runs/:id/allow",
    operation: "allowHost",
    summary: "Grant a host to a live or blocked run, within the ceiling. Role: run or approve",
    body: requests.allowSchema,
    reply: replies.allowed,
    answer: ({ actions, id, body }) => actions.allow(id, body, "API"),
  },
  {
    route: "POST /runs/:id/answer",
    operation: "answerRequest",
    summary: "Send or refuse a held request. Role: as for approving and rejecting",
    body: requests.answerSchema,
    reply: replies.answered,
    answer: ({ actions, id, body }) => actions.answer(id, body, "API"),
  },
];

const RECALL: readonly ApiRoute[] = [
  {
    route: "POST /search",
    operation: "searchAsTask",
    summary: "What a task's agent would find in the docs and in earlier runs. Role: run",
    body: requests.searchSchema,
    reply: replies.found,
    answer: ({ c, actions, body }) => actions.search(body, c.req.raw.signal),
  },
  {
    route: "POST /runs/:id/strike",
    operation: "strikeRun",
    summary: "Keep a run out of what a search finds. Role: administer",
    reply: replies.struck,
    answer: ({ actions, id }) => actions.setStruck(id, true),
  },
  {
    route: "POST /runs/:id/strike/lift",
    operation: "liftStrike",
    summary: "Let it be found again. Role: administer",
    reply: replies.struck,
    answer: ({ actions, id }) => actions.setStruck(id, false),
  },
];

const LOOPS: readonly ApiRoute[] = [
  {
    route: "GET /loops",
    operation: "listLoops",
    summary: "The loops that you may view",
    reply: z.array(replies.loop),
    answer: ({ actions }) => actions.listLoops(),
  },
  {
    route: "GET /loops/:id",
    operation: "showLoop",
    summary: "A loop, with its turns and memory",
    query: requests.loopQuerySchema,
    reply: replies.loop,
    answer({ c, actions, id }) {
      const { turns, memory } = checked(requests.loopQuerySchema, c.req.query());
      return actions.showLoop(id, turns, memory);
    },
  },
  {
    route: "POST /loops/:id/pause",
    operation: "pauseLoop",
    summary: "Pause a loop. Role: run",
    body: requests.reasonSchema,
    reply: replies.loop,
    answer: ({ actions, id, body }) => actions.pauseLoop(id, body).then(() => actions.showLoop(id, TURNS_IN_A_PLOT)),
  },
  {
    route: "POST /loops/:id/unpause",
    operation: "unpauseLoop",
    summary: "Let a loop take turns again. Role: administer",
    reply: replies.loop,
    answer: ({ actions, id }) => actions.unpauseLoop(id).then(() => actions.showLoop(id, TURNS_IN_A_PLOT)),
  },
  {
    route: "GET /deliveries",
    operation: "listDeliveries",
    summary: "The latest webhook deliveries. Role: administer, everywhere",
    reply: z.array(replies.anyObject),
    answer: ({ actions }) => actions.listDeliveries(),
  },
];

const ACCESS: readonly ApiRoute[] = [
  {
    route: "GET /me",
    operation: "describeSelf",
    summary: "Who you are, your roles, and what is spent of today's caps",
    reply: replies.self,
    answer: ({ actions }) => actions.describeSelf(),
  },
  {
    route: "POST /logout",
    operation: "logOut",
    summary: "End the session of the token that is sent",
    reply: z.object({}),
    answer: ({ actions }) => actions.sessions.logOut() ?? {},
  },
  {
    route: "GET /sessions",
    operation: "listSessions",
    summary: "Your sessions and service tokens, or everyone's if you administer every repository",
    reply: replies.sessions,
    answer: ({ actions }) => actions.sessions.list(),
  },
  {
    route: "POST /sessions/end",
    operation: "endSessions",
    summary: "End some of those",
    body: endingSchema,
    reply: replies.sessions,
    answer: ({ actions, body }) => actions.sessions.end(body),
  },
  {
    route: "POST /tokens",
    operation: "makeServiceToken",
    summary: "Make a token for a service. Role: administer",
    body: serviceTokenSchema,
    reply: replies.serviceToken,
    answer: ({ actions, body }) => actions.sessions.makeServiceToken(body),
  },
  {
    route: "POST /freeze",
    operation: "freeze",
    summary: "Stop every run, and let none start. Role: administer, everywhere",
    body: requests.freezeSchema,
    reply: replies.anyObject,
    answer: ({ actions, body }) => actions.freeze(body),
  },
  {
    route: "POST /freeze/lift",
    operation: "liftFreeze",
    summary: "Let runs start again. Role: administer, everywhere",
    reply: z.object({ wasFrozen: z.boolean() }),
    answer: ({ actions }) => actions.liftFreeze(),
  },
];

export const API_ROUTES: readonly ApiRoute[] = [...READING, ...RUNNING, ...RECALL, ...LOOPS, ...ACCESS];
