import type { ProviderTool } from "../../../spec/grant/provider-tools.js";
import type { Api } from "./apis.js";
import { fieldOf, foldName, isObject, isSet, type JsonObject } from "./json.js";
import { MAX_JSON_DEPTH } from "./limits.js";
import { MalformedCall } from "./refusals.js";
import { kindOfTool } from "./tools.js";

/** The user's own JSON, or a note on where a quote came from. The provider acts on nothing in these. */
const OPAQUE_FIELD =
  /^(input|arguments|parameters|input_examples|(\w+_)?schema|(client_)?metadata|logit_bias|env|citations|annotations)$/;
const WATCHED_FIELD = /^(type|tools|source|content|url|\w+_url|file_id|file_data|environment|execution|ttl|edits)$/;
/** Blocks that a provider leaves out of some calls, and bills in others. */
const DROPPABLE_TYPE = /^(thinking|redacted_thinking|reasoning)$/;
/** Inline, and billed by the page or the second. */
const DENSE_TYPE = /^(input_file|file|input_audio|input_video|video_url)$/;

const holdsTools = (field: string) => field === "tools" || field === "definition";

const BUILT_IN_TOOL_TOKENS = 5000;
/** One entry that stands for some thirty tools. */
const TOOLSET_TOKENS = 20_000;
/** A provider lays JSON out with spaces of its own. */
const TOKENS_PER_JSON_VALUE = 2;

/** What one piece of a request holds that its bytes do not show. */
export class Weight {
  /** To add to the bytes. An image's bytes are taken off here, and its most tokens put in their place. */
  extraTokens = 0;
  /** Its size says nothing of its tokens. */
  isDense = false;
  mayBeDropped = false;
  /** Stands for everything before it, which the provider may then leave out. */
  isCompaction = false;
  /** Each is expanded to a tool's whole definition. */
  toolReferences = 0;
}

/** Walks a request, and notes all that would make the provider do more than read it and answer once. */
export class Survey {
  /** With the first thing found that needs each. */
  readonly needs = new Map<ProviderTool, string>();
  /** Wherever they were declared, except inside one another. */
  readonly tools: JsonObject[] = [];
  readonly unknownTools = new Set<string>();
  /** Below the top of a call, where leaving one out could change its meaning. */
  readonly unknownFields = new Set<string>();
  /** The first thing found whose cost has no bound: of those that need no grant, and of those that do. */
  unbounded: string | undefined;
  unboundedHosted: string | undefined;
  cachesForAnHour = false;
  #isInsideTool = false;

  constructor(
    private readonly api: Api,
    /** Whether the provider may fill in an item that has only its id. */
    private readonly loadsStoredItems: boolean,
  ) {}

  need(tool: ProviderTool, what: string): void {
    if (!this.needs.has(tool)) this.needs.set(tool, what);
  }

  /** `field` is the name under which the value stands. */
  weigh(value: unknown, field: string, weight = new Weight()): Weight {
    this.#visit(value, field, weight, 0, field !== this.api.turnsField && OPAQUE_FIELD.test(field));
    return weight;
  }

  /** Only its size and depth, for a value that is judged elsewhere. */
  weighOpaque(value: unknown, weight = new Weight()): Weight {
    this.#visit(value, "", weight, 0, true);
    return weight;
  }

  #visit(value: unknown, field: string, weight: Weight, depth: number, isOpaque: boolean): void {
    if (depth > MAX_JSON_DEPTH) throw new MalformedCall(`it is nested more than ${MAX_JSON_DEPTH} deep`);
    if (isOpaque) weight.extraTokens += TOKENS_PER_JSON_VALUE;
    if (Array.isArray(value)) {
      for (const item of value) this.#visit(item, field, weight, depth + 1, isOpaque);
    } else if (isObject(value)) {
      if (!isOpaque) this.#intercept(value, field, weight);
      const isOutermostTool = !isOpaque && !this.#isInsideTool && holdsTools(field);
      if (isOutermostTool) this.tools.push(value);
      this.#isInsideTool ||= isOutermostTool;
      for (const name of Object.keys(value)) {
        this.#visit(value[name], name, weight, depth + 1, isOpaque || OPAQUE_FIELD.test(name));
      }
      if (isOutermostTool) this.#isInsideTool = false;
    } else if (!isOpaque && field === "tools" && typeof value === "string") this.unknownTools.add(value);
  }

  #intercept(node: JsonObject, field: string, weight: Weight): void {
    for (const name of Object.keys(node)) {
      if (/[^a-z0-9_]/.test(name) && WATCHED_FIELD.test(foldName(name))) {
        throw new MalformedCall(`${JSON.stringify(name.slice(0, 80))} could be taken for another field`);
      }
    }
    if (holdsTools(field)) this.#inspectTool(node, weight);
    else {
      this.#inspectSources(node, field, weight);
      this.#inspectBlock(node, field, weight);
    }
  }

  #inspectTool(tool: JsonObject, weight: Weight): void {
    const kind = kindOfTool(tool);
    const type = typeof tool.type === "string" ? tool.type : "";
    if (isSet(tool.defer_loading)) weight.mayBeDropped = true;
    if (kind === "defined") return;
    weight.extraTokens += type.includes("_toolset_") ? TOOLSET_TOKENS : BUILT_IN_TOOL_TOKENS;
    if (kind === undefined) this.unknownTools.add(type);
    else if (kind === "looping") this.unbounded ??= `the tool ${type}`;
    else if (kind !== "builtIn") {
      this.unboundedHosted ??= `the tool ${type}`;
      this.need(kind, `the tool ${type}`);
    }
  }

  #inspectSources(node: JsonObject, field: string, weight: Weight): void {
    const refer = (tool: ProviderTool, what: string) => {
      this.need(tool, what);
      weight.isDense = true;
    };
    if (isSet(node.file_id)) refer("files", "a file_id");
    if (field === "source" && (node.type === "url" || isSet(node.url))) refer("fetch", "a URL source");
    if (typeof node.file_data === "string" && /^\s*(?!data:)[a-z0-9]{1,16}:/i.test(node.file_data)) {
      refer("fetch", "a URL in file_data");
    }
    for (const name of Object.keys(node).filter((each) => each.endsWith("_url") && isSet(node[each]))) {
      const url = fieldOf(node[name], "url") ?? node[name];
      if (typeof url !== "string" || !url.startsWith("data:")) refer("fetch", `the address in ${name.slice(-40)}`);
      else if (name === "image_url" && url.startsWith("data:image/")) this.#weighImage(url, weight);
      else weight.isDense = true;
    }
    const isReference = node.type === "item_reference" || (!isSet(node.type) && !isSet(node.role) && isSet(node.id));
    if (field === "input" && isReference) refer("files", "a reference to a stored item");
  }

  #inspectBlock(node: JsonObject, field: string, weight: Weight): void {
    if (field === "cache_control" && isSet(node.ttl) && node.ttl !== "5m") this.cachesForAnHour = true;
    if (isSet(node.clear_at)) weight.mayBeDropped = true;
    const { type, source } = node;
    if (typeof type !== "string") return;
    if (fieldOf(source, "type") === "base64") {
      const data = fieldOf(source, "data");
      if (type === "image" && typeof data === "string") this.#weighImage(data, weight);
      else weight.isDense = true;
    }
    if (DENSE_TYPE.test(type)) weight.isDense = true;
    if (type === "reasoning" && this.loadsStoredItems && !isSet(node.encrypted_content)) weight.isDense = true;
    if (DROPPABLE_TYPE.test(type)) weight.mayBeDropped = true;
    if (type === "compaction") weight.isCompaction = true;
    if (type === "tool_reference") weight.toolReferences++;
    if (type === "compaction_trigger") this.unbounded ??= "compaction by the provider";
    // Citations make the provider number every sentence, so a document can take several times its bytes.
    if (isSet(fieldOf(node.citations, "enabled"))) weight.isDense = true;
  }

  #weighImage(data: string, weight: Weight): void {
    weight.extraTokens += this.api.imageTokens - data.length;
  }
}
