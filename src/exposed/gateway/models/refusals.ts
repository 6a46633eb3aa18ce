import type { ProviderTool } from "../../../spec/grant/provider-tools.js";
import { type Denial, deny } from "../messages.js";

const EFFECTS: Readonly<Record<ProviderTool, string>> = {
  search: "search the web",
  fetch: "fetch a URL",
  mcp: "call another server",
  code: "run a tool on its own machines",
  files: "keep or hand out stored data",
};

export const denyHosted = (what: string, tool: ProviderTool): Denial => ({
  ...deny(`${what} would make the provider ${EFFECTS[tool]} for the agent, past the allowlist`),
  suggestion: `add ${tool} to network.providerTools`,
});

export const denyUnbounded = (what: string, isCapChosen: boolean): Denial =>
  isCapChosen
    ? deny(`the cost of ${what} cannot be bounded, and the run has budget.tokens or budget.usd`)
    : {
        ...deny(`the cost of ${what} cannot be bounded, and the run has the default spend cap`),
        suggestion: "set budget.usd to false",
      };

export const denyUnknown = (kind: "query parameter" | "tool type" | "field", name: string): Denial => ({
  ...deny(`Mayfly does not know what the ${kind} ${JSON.stringify(name.slice(0, 80))} makes a provider do or bill`),
  ...(/^[\w.-]{1,80}$/.test(name) && { suggestion: `add ${name} to models.harmless in the config, if it is` }),
});

export const denyDisguised = (): Denial => deny("the path of this model request could be read in two ways", 400);

/** Thrown from deep in a request that cannot be read in one way only. */
export class MalformedCall extends Error {}
