import { code, html, line } from "../../reports/report/html.js";
import { Fields, type Refused } from "./fields.js";
import { form, heading, type Page, type Visit } from "./layout.js";

const FIRST_TASK = `version: 1
agent: { preset: claude-code }
setup: npm ci
gate: npm test
network:
  setup: [{ preset: npm }]
`;

export interface Draft {
  readonly repo?: string | undefined;
  readonly task?: string | undefined;
  readonly prompt?: string | undefined;
}

export function startPage(visit: Visit, draft: Draft, repositories: readonly string[], refused?: Refused): Page {
  const fields = new Fields("start", refused);
  const body = [
    fields.problem(),
    fields.field("repo", {
      label: "Repository",
      value: draft.repo ?? (repositories.length === 1 ? repositories[0] : ""),
      hint: html`One that the server's config lists under ${code("repos")}.`,
      attributes: html`required list="repositories" spellcheck="false" placeholder="https://git.example.com/acme/app.git"`,
    }),
    html`<datalist id="repositories">${repositories.map((each) => html`<option value="${line(each)}">`)}</datalist>`,
    fields.field("prompt", {
      label: "What the agent is to do",
      value: draft.prompt,
      rows: 4,
      hint: "It outranks the task's own prompt.",
    }),
    fields.field("task", {
      label: "Task",
      value: draft.task ?? FIRST_TASK,
      rows: 12,
      hint: html`The text of a ${code("mayfly.yaml")}: the agent, the gate, and what they may reach.`,
      attributes: html`required class="source" spellcheck="false"`,
    }),
    html`<button class="primary">Start</button>`,
  ];
  return {
    title: "New run",
    body: [heading("New run"), html`<section class="start">${form(visit, "/start", body)}</section>`],
  };
}
