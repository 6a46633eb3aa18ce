import type { ProviderTool } from "../../../spec/grant/provider-tools.js";
import { valuesOf } from "../headers.js";
import { parametersOf, type Request } from "../messages.js";
import { APIS, type Api, type OutputRange, outputRangeOf } from "./apis.js";
import type { Fingerprint, TakeFingerprint } from "./fingerprints.js";
import { fieldOf, foldName, isObject, isSet, itemsOf, type JsonObject } from "./json.js";
import { MAX_MODEL_NAME_CHARACTERS, MAX_TURNS } from "./limits.js";
import type { Part, Prompt } from "./prompt-sizes.js";
import { MalformedCall } from "./refusals.js";
import type { CallRoute } from "./routes.js";
import { Survey, Weight } from "./survey.js";

/** Each with whether the call still samples only once, from no more than a context window. */
export const HOSTED_FIELDS: readonly (readonly [string, ProviderTool, boolean])[] = [
  ["web_search_options", "search", false],
  ["search_parameters", "search", false],
  ["plugins", "search", false],
  ["mcp_servers", "mcp", false],
  ["container", "code", false],
  ["background", "files", false],
  ["previous_response_id", "files", true],
  ["conversation", "files", true],
  ["prompt", "files", true],
  ["thread", "files", true],
];
const SEARCHING_MODEL = /[-_](search|deep-research)\b|:online\b|(^|\/)sonar\b/i;
const HARMLESS_PARAMETER = /^(beta|api-version)$/;

/** Roles and separators. */
export const FRAMING_TOKENS = 64;
/** What a provider tells the model about tools, thinking and output formats. */
export const PREAMBLE_TOKENS = 1500;

/** All that the meter needs to know of a call's request. */
export interface Reading {
  readonly api: Api;
  readonly model: string;
  readonly survey: Survey;
  readonly unknownParameters: readonly string[];
  readonly isStreamed: boolean;
  readonly prompt: Prompt;
  readonly output: OutputRange;
  /** The provider's name for a class of service that is asked for, and has its own price. */
  readonly tier: string | undefined;
}

function unmarked(block: unknown): unknown {
  return isObject(block) && "cache_control" in block ? { ...block, cache_control: undefined } : block;
}

/** Agents move their cache marks at each turn, and turn a text into a block to carry one. Neither changes a token. */
function plainForm(item: unknown): unknown {
  if (!isObject(item) || item.content === undefined) return unmarked(item);
  const { content } = item;
  const blocks = typeof content === "string" ? [{ type: "text", text: content }] : content;
  return { ...item, content: Array.isArray(blocks) ? blocks.map(unmarked) : blocks };
}

export function partOf({ digest, bytes }: Fingerprint, weight: Weight, tokensPerReference = 0): Part {
  return {
    digest,
    tokens: bytes + weight.extraTokens + weight.toolReferences * tokensPerReference,
    isDense: weight.isDense,
    mayBeDropped: weight.mayBeDropped || weight.toolReferences > 0,
  };
}

function largestToolOf(survey: Survey, take: TakeFingerprint): number {
  const sizes = [...survey.tools].map(
    (tool, at) => partOf(take(`tool ${at}`, tool), survey.weigh(tool, "tools")).tokens,
  );
  return sizes.reduce((most, size) => Math.max(most, size), 0);
}

function modelOf({ model }: JsonObject): string {
  if (typeof model === "string" && model !== "" && model.length <= MAX_MODEL_NAME_CHARACTERS) return model;
  if (model === undefined) return "";
  throw new MalformedCall("model is not a name");
}

function tierOf({ speed, service_tier: tier }: JsonObject): string | undefined {
  if (isSet(speed) && speed !== "standard") return "fast";
  if (!isSet(tier) || ["auto", "default", "standard_only", "flex"].some((plain) => plain === tier)) return undefined;
  return typeof tier === "string" ? tier.slice(0, 40) : "unknown";
}

/** Notes what the request's own fields ask for. Gives whether the provider may cut the prompt down before billing it. */
function surveyFields(call: JsonObject, survey: Survey, frame: Weight): boolean {
  for (const [name, tool, isBounded] of HOSTED_FIELDS.filter(([name]) => isSet(call[name]))) {
    survey.need(tool, name);
    if (isBounded) frame.isDense = true;
    else survey.unboundedHosted ??= name;
  }
  if (isSet(call.store)) survey.need("files", "store");
  if (SEARCHING_MODEL.test(modelOf(call))) {
    survey.need("search", "this model");
    survey.unboundedHosted ??= "a model that searches";
  }
  if (fieldOf(call.reasoning, "mode") === "pro") survey.unbounded ??= "reasoning in pro mode";
  const management = call.context_management;
  const edits = itemsOf(isObject(management) ? management.edits : management).map((edit) => fieldOf(edit, "type"));
  const isOnly = (pattern: RegExp) => edits.every((type) => typeof type === "string" && pattern.test(type));
  if (!isOnly(/^clear_/)) survey.unbounded ??= "compaction by the provider";
  // The token carries unfinished output, in a form whose size says nothing.
  if (isSet(fieldOf(call.resumption, "token"))) frame.isDense = true;
  return isSet(call.compaction) || call.truncation === "auto" || !isOnly(/^clear_thinking_/);
}

/** Throws `MalformedCall`. */
export function readRequest(route: CallRoute, request: Request, call: JsonObject, take: TakeFingerprint): Reading {
  const api = APIS[route.api];
  const { systemField, turnsField, controlFields, limitFields } = api;
  const survey = new Survey(api, route.api === "responses" && call.store !== false);
  const frameWeight = new Weight();
  const isCutDown = surveyFields(call, survey, frameWeight);
  if (route.purpose === "compact") survey.unbounded ??= "compaction by the provider";

  const settings = Object.entries(call).filter(([name]) => name !== systemField && name !== turnsField);
  const odd = settings.find(([name]) => foldName(name) !== name);
  if (odd) throw new MalformedCall(`${JSON.stringify(odd[0].slice(0, 80))} could be taken for another field`);
  const isControl = (name: string) => controlFields.includes(name) || limitFields.includes(name);
  for (const [name, value] of settings) survey.weigh(value, name, isControl(name) ? new Weight() : frameWeight);
  const framing = settings.filter(([name, value]) => !isControl(name) && isSet(value));

  const betas = valuesOf(request.headers, "anthropic-beta");
  const frame = { ...partOf(take("frame", [framing, betas]), frameWeight), mayBeDropped: true };
  if (itemsOf(call[turnsField]).length + itemsOf(systemField && call[systemField]).length > MAX_TURNS) {
    throw new MalformedCall(`it has more than ${MAX_TURNS} messages`);
  }
  const weighed = (field: string | undefined) =>
    field === undefined
      ? []
      : itemsOf(call[field]).map((item, at) => ({
          weight: survey.weigh(item, field),
          fingerprint: take(`${field} ${at}`, plainForm(item)),
        }));
  const [system, turns] = [weighed(systemField), weighed(turnsField)];
  const hasReferences = [...system, ...turns].some(({ weight }) => weight.toolReferences > 0);
  const largestTool = hasReferences ? largestToolOf(survey, take) : 0;
  const compactedUpTo = turns.findLastIndex(({ weight }) => weight.isCompaction);
  for (const { weight } of turns.slice(0, compactedUpTo + 1)) weight.mayBeDropped = true;
  const toPart = ({ fingerprint, weight }: (typeof turns)[number]) => partOf(fingerprint, weight, largestTool);

  const model = modelOf(call);
  return {
    api,
    model,
    survey,
    unknownParameters: [...parametersOf(request).keys()].filter((name) => !HARMLESS_PARAMETER.test(name)),
    isStreamed: isSet(call.stream),
    output: outputRangeOf(api, call),
    tier: tierOf(call),
    prompt: {
      tokenizer: `${request.host} ${request.path} ${model}`,
      overheadTokens: FRAMING_TOKENS + (framing.length > 0 ? PREAMBLE_TOKENS : 0),
      frame,
      system: system.map(toPart),
      turns: turns.map(toPart),
      isSelfContained: !isCutDown && survey.needs.size === 0,
    },
  };
}
