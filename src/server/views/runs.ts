import { counted } from "../../reports/audit/values.js";
import type { RunPage } from "../../reports/listing/index.js";
import { type Content, html, line } from "../../reports/report/html.js";
import { RUNS_IN_A_PAGE } from "../limits.js";
import type { RunFilter } from "../run-filter.js";
import { empty, heading, notice, type Page, pager, type Visit, words } from "./layout.js";
import { runList } from "./run-rows.js";

const STATES = {
  live: "Live",
  awaiting_approval: "Needs approval",
  completed: "Completed",
  failed: "Failed",
  blocked: "Blocked",
};
/** Each has a label and an example. */
const EXACT = {
  host: ["Host", "*.example.com"],
  file: ["File", ".env"],
  package: ["Package", "left-pad@1.3.0"],
  secret: ["Secret", "NPM_TOKEN"],
  repository: ["Repository", "acme/app"],
  by: ["Started by", "name"],
} as const;
const EXACT_KEYS = Object.keys(EXACT) as (keyof typeof EXACT)[];
export const PERIODS = { "24h": "24 hours", "7d": "7 days", "30d": "30 days" };

export function linkTo({ base }: Visit, path: string, filter: Partial<RunFilter>): string {
  const given = Object.entries(filter).filter(
    ([key, value]) => value && !(key === "limit" && value === RUNS_IN_A_PAGE),
  );
  const query = new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)]));
  return `${base}${path}${query.size > 0 ? `?${query}` : ""}`;
}

export const unreadableNotice = ({ unreadable: [first, ...rest] }: RunPage): Content =>
  first && notice("warn", `${counted(1 + rest.length, "run")} cannot be listed. ${first}`);

function choice(name: string, any: string, known: Readonly<Record<string, string>>, chosen = ""): Content {
  const options = [["", any], ...Object.entries({ ...(chosen && { [chosen]: words(chosen) }), ...known })];
  return html`<select name="${name}" aria-label="${name}">${options.map(
    ([value, label]) => html`<option value="${value}" ${value === chosen && "selected"}>${label}</option>`,
  )}</select>`;
}

export function runsPage(visit: Visit, filter: RunFilter, page: RunPage): Page {
  const { offset, limit, ...narrowing } = filter;
  const { runs, total } = page;
  const isNarrowed = Object.values(narrowing).some(Boolean);
  const kept = (["task", "loop", "agent"] as const).filter((key) => filter[key]);
  const exact = EXACT_KEYS.map(
    (key) =>
      html`<label>${EXACT[key][0]}<input name="${key}" value="${filter[key]}" placeholder="${EXACT[key][1]}" spellcheck="false"></label>`,
  );
  const filters = html`<form class="filters" role="search" action="${visit.base}/runs">
    <input type="search" name="q" value="${filter.q}" placeholder="Host, file, package, person or task" aria-label="Search">
    ${kept.map((key) => html`<input type="hidden" name="${key}" value="${filter[key]}">`)}
    ${choice("state", "Any state", STATES, filter.state)}${choice("since", "Any time", PERIODS, filter.since)}
    <button>Search</button>
    <details ${EXACT_KEYS.some((key) => filter[key]) && "open"}><summary>By exactly what it touched</summary><div class="inputs">${exact}</div></details></form>`;
  const nothing =
    isNarrowed || offset > 0
      ? empty("No run matches", "Try fewer filters.")
      : empty("No runs yet", "Start one with `mayfly run`, or add a loop with `mayfly loop add`.");
  return {
    title: "Runs",
    tab: "Runs",
    body: [
      heading(
        "Runs",
        kept.map((key) => html`<span class="tag info">${key}: ${line(filter[key] ?? "")}</span>`),
        isNarrowed && html`<a href="${visit.base}/runs">Clear the filters</a>`,
      ),
      filters,
      unreadableNotice(page),
      page.gaps?.map((gap) => notice("warn", gap)),
      html`<section>${runs.length > 0 ? runList(visit, runs) : nothing}</section>`,
      pager({ offset, limit, shown: runs.length, total }, ["Newer", "Older"], (to) =>
        linkTo(visit, "/runs", { ...filter, offset: to }),
      ),
    ],
  };
}
