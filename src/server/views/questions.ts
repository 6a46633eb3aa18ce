// What a run wants from a person: an answer to a request that it holds, or a host that it was denied.
import type { HeldRequest, Questions } from "../../engine/grants/index.js";
import { grouped } from "../../reports/audit/values.js";
import { type Content, card, code, html, line, remark, tag } from "../../reports/report/html.js";
import { Fields, type Refused } from "./fields.js";
import { form, notice, type Visit, when } from "./layout.js";
import type { Rights } from "./run.js";

const FOR_WHOM = { allow: "the agent", setup: "the set-up", gate: "the gate" } as const;

interface Asked {
  readonly visit: Visit;
  readonly id: string;
  readonly rights: Rights & { readonly mayAllow: boolean };
  readonly refused: Refused | undefined;
}

/** Enter in a field presses a form's first button. */
const NO_DEFAULT = html`<button disabled hidden></button>`;

function heldForm(
  { visit, id, rights, refused }: Asked,
  { request, summary, text, origin, expiresAt }: HeldRequest,
): Content {
  const fields = new Fields("answer", refused?.values.request === request ? refused : undefined);
  const maySend = rights.whyNotApprove === undefined;
  return form(visit, `/runs/${id}/answer`, [
    html`${NO_DEFAULT}<input type="hidden" name="request" value="${request}"><b>${line(summary)}</b>
      <pre tabindex="0">${text}</pre>${remark(html`Held by ${code(origin)}. With no answer it is refused ${when(expiresAt)}.`)}`,
    fields.problem(),
    rights.whyNotApprove && notice("warn", rights.whyNotApprove),
    (maySend || rights.mayReject) &&
      html`${fields.name(visit)}<div class="actions">${maySend && html`<button class="primary" name="allow" value="yes">Send</button>`}
        <button class="bad" name="allow" value="no">Refuse</button></div>`,
  ]);
}

function grantCard({ visit, id, rights, refused }: Asked, { canAllow, denied, granted }: Questions): Content {
  if (!canAllow || denied.length + granted.length === 0) return undefined;
  const fields = new Fields("allow", refused);
  const mayAllow = rights.mayAllow && denied.length > 0;
  const rows = [
    denied.map(
      ({ host, list, count }) =>
        html`<li><div>${code(host)}<small>for ${FOR_WHOM[list]}, denied ${grouped(count)}×</small>${
          mayAllow &&
          html`<button class="figure" name="host" value="${host}" aria-label="Allow ${host}"
            formaction="${visit.base}/runs/${id}/allow?list=${list}">Allow</button>`
        }</div></li>`,
    ),
    granted.map(
      ({ rule, list, by, at }) =>
        html`<li><div>${code(rule)}<small>for ${FOR_WHOM[list]}, by ${line(by)}</small><span class="figure">${
          at ? tag("good", "allowed") : tag("info", "allowed once resumed")
        }</span></div></li>`,
    ),
  ];
  const body = [NO_DEFAULT, fields.problem(), mayAllow && fields.name(visit), html`<ul class="rows">${rows}</ul>`];
  return card(
    "grant",
    "Hosts that it asked for",
    "a grant holds for this run only",
    form(visit, `/runs/${id}/allow`, body),
  );
}

export const questionCards = (asked: Asked, questions: Questions): Content => [
  questions.held.length > 0 &&
    card(
      "held",
      "Waiting for an answer",
      "nothing is sent until then",
      questions.held.map((each) => heldForm(asked, each)),
    ),
  grantCard(asked, questions),
];
