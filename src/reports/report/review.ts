import { extname, join } from "node:path";
import { readPlainFile, UnfitFile } from "../../journal/plain-file.js";
import type { Artifact } from "../../journal/result.js";
import type { Digest } from "../audit/digest.js";
import { omissionOf, utcMinute } from "../audit/wording.js";
import { type Content, card, code, html, line, notShown, prose, remark, tag } from "./html.js";
import { MAX_PICTURE_BYTES, MAX_TABLE_ROWS } from "./limits.js";

/** The names that the controller gives, of kinds that can hold no script. */
const PICTURE_FILE = /^artifacts\/[\w-]+\.(png|jpe?g|webp|gif)$/;

export interface ShownArtifact extends Artifact {
  /** Absent unless it is a picture that fits. */
  readonly dataUrl: string | undefined;
}

export function readArtifacts(dir: string, artifacts: readonly Artifact[]): ShownArtifact[] {
  let roomBytes = MAX_PICTURE_BYTES;
  const embed = (file: string) => {
    try {
      const bytes = readPlainFile(join(dir, file), roomBytes);
      roomBytes -= bytes.length;
      return `data:image/${extname(file).slice(1).replace("jpg", "jpeg")};base64,${bytes.toString("base64")}`;
    } catch (error) {
      if (error instanceof UnfitFile) return undefined;
      throw error;
    }
  };
  return artifacts
    .slice(0, MAX_TABLE_ROWS)
    .map((each) => ({ ...each, dataUrl: PICTURE_FILE.test(each.file) ? embed(each.file) : undefined }));
}

export function historyCard({ history, result }: Digest): Content {
  const items = history.rows.slice(0, MAX_TABLE_ROWS).map(
    ({ time, attempt, tone, text }) =>
      html`<li><div>${tag(tone, `attempt ${attempt}`)}<span class="prose">${prose(text)}</span><span
        class="figure">${line(utcMinute(time))}</span></div></li>`,
  );
  const limit = result?.budgets.attempts?.limit;
  const omission = omissionOf(history, MAX_TABLE_ROWS);
  return (
    items.length > 0 &&
    card("history", "History", limit && `attempt ${result.attempt} of ${limit}`, [
      html`<ul class="rows">${items}</ul>`,
      remark(omission && `Not shown: ${omission.replace("and ", "")}.`),
    ])
  );
}

export function evaluatorCard({ result }: Digest, artifacts: readonly ShownArtifact[]): Content {
  if (result?.evaluation === undefined) return undefined;
  const { passed, findings } = result.evaluation;
  const items = findings.slice(0, MAX_TABLE_ROWS).map((text) => html`<li>${line(text)}</li>`);
  const figures = artifacts.map(
    ({ name, file, dataUrl }) =>
      html`<figure>${dataUrl && html`<img src="${dataUrl}" alt="${line(name)}">`}<figcaption>${code(name)}
        <small>kept as ${line(file)}</small></figcaption></figure>`,
  );
  return card("evaluator", "Evaluator", `${passed ? "passed" : "failed"} the change`, [
    items.length > 0 ? html`<ul class="rows">${items}</ul>` : remark("It left no findings."),
    notShown(findings),
    figures.length > 0 && html`<div class="figures">${figures}</div>`,
    notShown(result.evaluation.artifacts),
  ]);
}
