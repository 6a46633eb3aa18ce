import { counted } from "../../reports/audit/values.js";
import { code, type Html, html, line, tag } from "../../reports/report/html.js";
import type { DeliverySummary } from "../hooks/index.js";
import { empty, heading, type Page, type Tone, type Visit, when, words } from "./layout.js";
import { type CurrentRuns, dotted, outcomeTag } from "./run-rows.js";

type Turn = DeliverySummary["turns"][number];

const TONES: Readonly<Record<Turn["state"], Tone>> = {
  checking: "info",
  waiting: "info",
  running: "info",
  ran: "plain",
  coalesced: "plain",
  skipped: "warn",
  refused: "warn",
  failed: "bad",
};

function tagOf({ state, runId }: Turn, runs: CurrentRuns): Html {
  const run = runs.get(runId);
  return run ? outcomeTag(run) : tag(TONES[state], state);
}

const turnOf = ({ base }: Visit, { loop, state, runId, note }: Turn) =>
  html`<p class="turn">${
    runId && (state === "ran" || state === "running")
      ? html`<a href="${base}/runs/${runId}">${line(loop)}</a>`
      : line(loop)
  }: ${dotted(note ?? state)}</p>`;

function rowOf(visit: Visit, delivery: DeliverySummary, runs: CurrentRuns): Html {
  const { kind, action, actor, title, repository, route, repeats, note, turns, receivedAt } = delivery;
  const state =
    turns.length > 0
      ? html`<span class="tags">${turns.map((turn) => tagOf(turn, runs))}</span>`
      : tag("plain", "ignored");
  const about = dotted(title && kind && words(kind), action, actor && `by ${actor}`, repository);
  return html`<li>${state}<div><bdi><b>${line(title || words(kind ?? "other event"))}</b></bdi><small>${about}</small>
    ${turns.map((turn) => turnOf(visit, turn))}${note && html`<p class="turn">${line(note)}</p>`}</div>
    <div class="figure">${when(receivedAt)}<small>${dotted(route, repeats > 0 && counted(repeats, "repeat"))}</small></div></li>`;
}

export function deliveriesPage(
  visit: Visit,
  routes: readonly string[],
  deliveries: readonly DeliverySummary[],
  runs: CurrentRuns,
): Page {
  const nothing =
    routes.length > 0
      ? empty("No delivery yet", "Point a webhook at one of the paths above. One with a wrong signature is not listed.")
      : empty(
          "No webhooks are set up",
          "Give a forge a `webhookSecret` in the config, or add `alerts`, and start `mayfly serve` again.",
        );
  const rows = deliveries.map((delivery) => rowOf(visit, delivery, runs));
  return {
    title: "Deliveries",
    tab: "Deliveries",
    isLive: true,
    body: [
      heading(
        "Deliveries",
        routes.map((route) => code(`/hooks/${route}`)),
      ),
      html`<section>${rows.length > 0 ? html`<ul class="list">${rows}</ul>` : nothing}</section>`,
    ],
  };
}
