import { type Context, Hono } from "hono";
import * as z from "zod";
import { MayflyError } from "../base/errors.js";
import { parseJson } from "../base/json.js";
import { mayflyVersion } from "../base/version.js";
import type { Services } from "./api.js";
import { error } from "./api-replies.js";
import { API_ROUTES, type ApiRoute } from "./api-routes.js";
import type { PageEnv } from "./env.js";

const partsOf = ({ route }: ApiRoute) => route.split(" ") as [method: string, path: string];

async function bodyOf(c: Context): Promise<unknown> {
  const body = parseJson((await c.req.text()) || "{}");
  if (body === undefined) throw new MayflyError("bad_arguments", "The body is not JSON.", "Send a JSON object.");
  return body;
}

export function apiRouter(services: Services): Hono<PageEnv> {
  const api = new Hono<PageEnv>();
  for (const route of API_ROUTES) {
    const [method, path] = partsOf(route);
    api.on(method, path, async (c) => {
      const body = route.body && (await bodyOf(c));
      const answer = await route.answer({ c, actions: c.var.actions, services, id: c.req.param("id") ?? "", body });
      return answer instanceof Response ? answer : c.json(answer as object, route.status);
    });
  }
  return api;
}

function jsonSchemaOf(schema: z.ZodType, io: "input" | "output") {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io, unrepresentable: "any" });
  return rest;
}

const asJson = (schema: z.ZodType, io: "input" | "output") => ({
  "application/json": { schema: jsonSchemaOf(schema, io) },
});

function describeOperation(route: ApiRoute) {
  const { operation, summary, query, body, reply, status = 200 } = route;
  const { properties = {}, required = [] } = query ? jsonSchemaOf(query, "input") : {};
  const about = route.route.includes("/loops/") ? "A loop's name." : "A run's id, a unique start of one, or `last`.";
  const parameters = [
    ...(route.route.includes(":id")
      ? [{ name: "id", in: "path", required: true, description: about, schema: { type: "string" } }]
      : []),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema,
    })),
  ];
  return {
    operationId: operation,
    summary,
    parameters,
    ...(body && { requestBody: { required: true, content: asJson(body, "input") } }),
    responses: {
      [status]: { description: summary, content: typeof reply === "string" ? { [reply]: {} } : asJson(reply, "input") },
      default: { $ref: "#/components/responses/refusal" },
    },
  };
}

export function describeApi() {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of API_ROUTES) {
    const [method, path] = partsOf(route);
    const template = path.replace(":id", "{id}");
    paths[template] = { ...paths[template], [method.toLowerCase()]: describeOperation(route) };
  }
  const refusal = {
    description: "401: no valid token. 403: no role for this. 404: nothing that you may view. 429: a cap is reached.",
    content: asJson(z.object({ error }), "output"),
  };
  return {
    openapi: "3.1.0",
    info: { title: "Mayfly", version: mayflyVersion() },
    servers: [{ url: "/api" }],
    security: [{ token: [] }],
    paths,
    components: { securitySchemes: { token: { type: "http", scheme: "bearer" } }, responses: { refusal } },
  };
}
