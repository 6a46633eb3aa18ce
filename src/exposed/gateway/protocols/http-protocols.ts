import type { HttpProtocol } from "../../../policy/rule-kinds/index.js";
import type { OpenHttpProtocol } from "./http-protocol.js";

/** The compiler asks for a line here for each name in src/policy/rule-kinds/index.ts. */
export const HTTP_PROTOCOLS: Readonly<Record<HttpProtocol, () => Promise<OpenHttpProtocol>>> = {
  aws: async () => (await import("./aws/index.js")).openAws,
  kubernetes: async () => (await import("./kubernetes/index.js")).openKubernetes,
  mcp: async () => (await import("./mcp/index.js")).openMcp,
};
