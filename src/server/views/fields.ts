import type { ErrorReport } from "../../base/errors.js";
import { type Content, type Html, html } from "../../reports/report/html.js";
import { withCode } from "../../reports/report/verdict.js";
import { MAX_NAME_CHARACTERS } from "../limits.js";
import type { Visit } from "./layout.js";

/** A form that was refused, so that it can be shown again as it was filled in. */
export interface Refused extends Pick<ErrorReport, "message" | "remedy"> {
  readonly form: string;
  /** Absent where no one field is at fault. */
  readonly field: string | undefined;
  readonly values: Readonly<Record<string, string>>;
}

interface Field {
  readonly label: string;
  readonly value?: string | undefined;
  readonly hint?: Content;
  /** Makes it a box of several lines. */
  readonly rows?: number;
  readonly attributes?: Html;
}

/** The fields of one form, with what was typed and what is wrong with it if that form was refused. */
export class Fields {
  readonly #refused: Refused | undefined;

  constructor(
    private readonly form: string,
    refused: Refused | undefined,
  ) {
    this.#refused = refused?.form === form ? refused : undefined;
  }

  get wereRefused(): boolean {
    return this.#refused !== undefined;
  }

  /** What is wrong with the form as a whole. */
  problem(): Content {
    const refused = this.#refused;
    if (refused === undefined || refused.field !== undefined) return undefined;
    return html`<p class="notice bad" role="alert" tabindex="-1" autofocus>${withCode(`${refused.message} ${refused.remedy}`)}</p>`;
  }

  field(name: string, { label, value: preset = "", hint, rows, attributes }: Field): Html {
    const value = this.#refused?.values[name] ?? preset;
    const problem = this.#refused?.field === name && this.#refused.message;
    const id = `${this.form}-${name}-problem`;
    const shared = html`name="${name}" ${attributes} ${problem && html`aria-invalid="true" aria-describedby="${id}" autofocus`}`;
    // A parser drops a newline that comes first in a text area, so one is put there for it.
    const control = rows
      ? html`<textarea ${shared} rows="${rows}">${"\n"}${value}</textarea>`
      : html`<input ${shared} value="${value}">`;
    return html`<label>${label}${control}${hint && html`<small>${hint}</small>`}</label>${
      problem && html`<p class="problem" id="${id}" role="alert">${problem}</p>`
    }`;
  }

  /** Nothing for someone who logged in under their own name. */
  name({ asker }: Visit): Content {
    const attributes = html`required maxlength="${MAX_NAME_CHARACTERS}" autocomplete="name"`;
    return asker?.identity === undefined && this.field("by", { label: "Your name", attributes });
  }
}
