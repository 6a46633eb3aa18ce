import { deny } from "../../messages.js";
import type { OpenHttpProtocol } from "../http-protocol.js";

export const openMcp: OpenHttpProtocol = () => async () => deny("this Mayfly cannot judge MCP");
