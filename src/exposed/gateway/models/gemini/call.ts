import type { ProviderTool } from "../../../../spec/grant/provider-tools.js";
import { valuesOf } from "../../headers.js";
import { parametersOf, type Request } from "../../messages.js";
import { APIS, outputRangeOf } from "../apis.js";
import type { FieldRules, FieldVerdicts } from "../fields.js";
import type { TakeFingerprint } from "../fingerprints.js";
import { fieldOf, isObject, isSet, itemsOf, type JsonObject } from "../json.js";
import { MAX_MODEL_NAME_CHARACTERS, MAX_TURNS } from "../limits.js";
import { FRAMING_TOKENS, PREAMBLE_TOKENS, partOf, type Reading } from "../reading.js";
import { MalformedCall } from "../refusals.js";
import type { CallRoute } from "../routes.js";
import { Survey, Weight } from "../survey.js";

const api = APIS.gemini;
const oneOf = (text: string) => new Set(text.trim().split(/\s+/));

const SETTINGS = oneOf(`temperature topP topK candidateCount maxOutputTokens stopSequences responseLogprobs logprobs
  presencePenalty frequencyPenalty seed responseMimeType responseSchema responseJsonSchema responseModalities
  mediaResolution thinkingConfig enableEnhancedCivicAnswers`);
const CONTENT_FIELDS = oneOf("role parts");
const PART_FIELDS = oneOf(`text thought thoughtSignature functionCall functionResponse inlineData fileData
  executableCode codeExecutionResult mediaResolution videoMetadata partMetadata`);
const RESULT_FIELDS = oneOf("id name response parts willContinue scheduling");
const BLOB_FIELDS = oneOf("mimeType data displayName");

const HOSTED_TOOLS = new Map<string, ProviderTool>([
  ["googleSearch", "search"],
  ["googleSearchRetrieval", "search"],
  ["googleMaps", "search"],
  ["enterpriseWebSearch", "search"],
  ["urlContext", "fetch"],
  ["mcpServers", "mcp"],
  ["codeExecution", "code"],
  ["fileSearch", "files"],
]);
/** The start of a PNG, a JPEG or a WebP, in base64. */
const IMAGE_START = /^(iVBORw0KGgo|\/9j\/|UklGR.{7}V0VCU)/;
/** Sound has higher rates than text, and a video has sound. */
const TEXT_RATE_TYPE = /^(image\/|text\/|application\/(pdf|json)$)/;
const HARMLESS_PARAMETER = /^(\$?alt|enum-encoding|key)$/;

/** Google takes `inline_data` for `inlineData`. Each name gets the one spelling that is judged, and is sent so. */
function respell(message: unknown, what: string): JsonObject {
  if (!isObject(message)) throw new MalformedCall(`${what} is not an object`);
  for (const name of Object.keys(message)) {
    const value = message[name];
    const usual = name.replace(/(?<=[a-z\d])_([a-z])/g, (_, letter: string) => letter.toUpperCase());
    if (usual === name && value !== null) continue;
    delete message[name];
    if (value === null) continue;
    if (Object.hasOwn(message, usual))
      throw new MalformedCall(`${what} has ${JSON.stringify(usual.slice(0, 80))} twice`);
    message[usual] = value;
  }
  return message;
}

function inspect(message: unknown, what: string, known: ReadonlySet<string>, survey: Survey): JsonObject {
  const fields = respell(message, what);
  for (const name of Object.keys(fields)) if (!known.has(name)) survey.unknownFields.add(name);
  return fields;
}

function surveyBlob(blob: unknown, survey: Survey, weight: Weight): void {
  const { mimeType, data } = inspect(blob, "inlineData", BLOB_FIELDS, survey);
  if (typeof mimeType !== "string" || typeof data !== "string") throw new MalformedCall("inlineData is incomplete");
  if (!TEXT_RATE_TYPE.test(mimeType)) survey.unbounded ??= "sound or video";
  if (mimeType.startsWith("image/") && IMAGE_START.test(data)) weight.extraTokens += api.imageTokens - data.length;
  else weight.isDense = true;
}

function surveyPart(given: unknown, survey: Survey, weight: Weight): void {
  const part = inspect(given, "a part", PART_FIELDS, survey);
  if (isSet(part.thought) || isSet(part.thoughtSignature)) weight.mayBeDropped = true;
  if (part.inlineData !== undefined) surveyBlob(part.inlineData, survey, weight);
  if (part.fileData !== undefined) {
    const { fileUri } = respell(part.fileData, "fileData");
    const isStored = /^https:\/\/generativelanguage\.googleapis\.com\/v\w+\/files\/[\w-]+$/.test(String(fileUri));
    survey.need(isStored ? "files" : "fetch", "fileData");
    survey.unboundedHosted ??= "fileData, which may be sound,";
    weight.isDense = true;
  }
  if (part.functionResponse === undefined) return;
  const { parts } = inspect(part.functionResponse, "functionResponse", RESULT_FIELDS, survey);
  for (const inner of itemsOf(parts)) surveyPart(inner, survey, weight);
}

function surveyContent(content: unknown, survey: Survey): Weight {
  // First, as it limits the depth.
  const weight = survey.weighOpaque(content);
  for (const part of itemsOf(inspect(content, "a message", CONTENT_FIELDS, survey).parts)) {
    surveyPart(part, survey, weight);
  }
  return weight;
}

function surveySettings(call: JsonObject, survey: Survey, frame: Weight): JsonObject {
  for (const name of itemsOf(call.tools).flatMap((tool) => Object.keys(respell(tool, "a tool")))) {
    const hosted = HOSTED_TOOLS.get(name);
    if (hosted) {
      survey.need(hosted, `the tool ${name}`);
      survey.unboundedHosted ??= `the tool ${name}`;
    } else if (name !== "functionDeclarations") survey.unknownTools.add(name);
  }
  if (call.cachedContent !== undefined) {
    survey.need("files", "cachedContent");
    survey.unboundedHosted ??= "cachedContent, which may hold tools,";
    frame.isDense = true;
  }
  if (isSet(call.store)) survey.need("files", "store");
  const settings = inspect(call.generationConfig ?? {}, "generationConfig", SETTINGS, survey);
  if (itemsOf(settings.responseModalities).some((kind) => kind !== "TEXT"))
    survey.unbounded ??= "output that is not text";
  return settings;
}

function tierOf({ serviceTier }: JsonObject, { headers }: Request): string | undefined {
  const tiers = [...itemsOf(serviceTier), ...valuesOf(headers, "x-vertex-ai-llm-shared-request-type")];
  const dearer = tiers.find((tier) => typeof tier !== "string" || !/^(standard|flex|unspecified)$/i.test(tier));
  if (dearer === undefined) return undefined;
  return typeof dearer === "string" ? dearer.slice(0, 40).toLowerCase() : "unknown";
}

/** A count may wrap a whole call, and is then judged as that call. */
function innerCallOf(body: JsonObject, { purpose }: CallRoute): JsonObject {
  const { generateContentRequest: inner } = respell(body, "the call");
  if (purpose !== "count" || inner === undefined) return body;
  for (const name of Object.keys(body)) if (name !== "generateContentRequest") delete body[name];
  return respell(inner, "generateContentRequest");
}

/** Brings the body to the form in which it is sent. Throws `MalformedCall`. */
export function readGeminiCall(
  route: CallRoute,
  request: Request,
  body: JsonObject,
  { harmless }: FieldRules,
  take: TakeFingerprint,
): { fields: FieldVerdicts; reading: Reading } {
  const { model = "", isStreamed = false } = route;
  if (model.length > MAX_MODEL_NAME_CHARACTERS) throw new MalformedCall("the model's name is too long");
  const survey = new Survey(api, false);
  survey.weighOpaque(body);
  const call = innerCallOf(body, route);
  // The path names the model that is priced.
  if (call === body) delete call.model;
  const known = ["contents", "systemInstruction", ...api.promptFields, ...api.controlFields, ...harmless];
  const dropped = Object.keys(call).filter((name) => !known.includes(name));
  for (const name of dropped) delete call[name];
  if (itemsOf(call.contents).length + itemsOf(call.systemInstruction).length > MAX_TURNS) {
    throw new MalformedCall(`it has more than ${MAX_TURNS} messages`);
  }

  const frame = new Weight();
  const settings = surveySettings(call, survey, frame);
  const { responseSchema, responseJsonSchema, mediaResolution } = settings;
  const others = [...api.promptFields, ...harmless].map((name) => fieldOf(call, name));
  const framing = [...others, responseSchema, responseJsonSchema, mediaResolution];
  survey.weighOpaque(framing, frame);
  const partsOf = (field: string) =>
    itemsOf(call[field]).map((content, at) => {
      const weight = surveyContent(content, survey);
      return partOf(take(`${field} ${at}`, content), weight);
    });
  const [system, turns] = [partsOf("systemInstruction"), partsOf("contents")];
  const output = outputRangeOf(api, { ...settings, n: settings.candidateCount });
  // The first answer's end would pass for the end of the stream.
  if (isStreamed && output.choices > 1) survey.unbounded ??= "a stream of several answers";

  const reading = {
    api,
    model,
    survey,
    unknownParameters: [...parametersOf(request).keys()].filter((name) => !HARMLESS_PARAMETER.test(name)),
    isStreamed: isStreamed && parametersOf(request).get("alt") === "sse",
    output,
    tier: tierOf(call, request),
    prompt: {
      tokenizer: `${request.host} ${model}`,
      overheadTokens: FRAMING_TOKENS + (framing.some(isSet) ? PREAMBLE_TOKENS : 0),
      frame: { ...partOf(take("frame", framing), frame), mayBeDropped: true },
      system,
      turns,
      isSelfContained: survey.needs.size === 0,
    },
  };
  return { fields: { dropped, costly: undefined, billsAnother: false }, reading };
}
