// Finds the action of a service that tells its actions apart by method and path.

import type { Endpoint } from "../../../../policy/aws/endpoint.js";
import type { Parameter } from "./encoding.js";

export interface Route {
  readonly action: string;
  readonly method: string;
  readonly segments: readonly string[];
  /** Each must be there, with its value if it has one. */
  readonly parameters: readonly (readonly [name: string, value?: string])[];
}

function parseRoute(text: string): Route {
  const [action = "", method = "", target = ""] = text.split(" ");
  const [path = "", ...query] = target.split(/[?&]/);
  const parameters = query.map((pair) => pair.split("=") as [string, string?]);
  return { action, method, segments: path.split("/").filter(Boolean), parameters };
}

const rankOf = (segment: string | undefined) =>
  segment === undefined ? 0 : segment === "**" ? 1 : segment === "*" ? 2 : 3;

/** As AWS routes: from the left, a word before a label before a greedy label, and then the more parameters. */
function bySpecificity(a: Route, b: Route): number {
  for (let at = 0; at < Math.max(a.segments.length, b.segments.length); at++) {
    const difference = rankOf(b.segments[at]) - rankOf(a.segments[at]);
    if (difference !== 0) return difference;
  }
  // Of two names for one route, the longer is the current one.
  return b.parameters.length - a.parameters.length || b.action.length - a.action.length;
}

const parsed = new Map<Endpoint, readonly Route[]>();

/** The most specific comes first. */
export function routesOf(endpoint: Endpoint): readonly Route[] {
  const routes = parsed.get(endpoint) ?? (endpoint.routes ?? []).map(parseRoute).sort(bySpecificity);
  parsed.set(endpoint, routes);
  return routes;
}

function matchesPath({ segments: wanted }: Route, segments: readonly string[]): boolean {
  const extra = segments.length - wanted.length;
  const greedyAt = wanted.indexOf("**");
  if (greedyAt < 0 ? extra !== 0 : extra < 0) return false;
  return wanted.every(
    (part, at) => part.startsWith("*") || part === segments[greedyAt >= 0 && at > greedyAt ? at + extra : at],
  );
}

export const findRoutes = (
  endpoint: Endpoint,
  method: string,
  segments: readonly string[],
  parameters: readonly Parameter[],
): Route[] =>
  routesOf(endpoint).filter(
    (route) =>
      route.method === method &&
      matchesPath(route, segments) &&
      route.parameters.every(([wanted, fixed]) =>
        parameters.some(([name, value]) => name === wanted && (fixed ?? value) === value),
      ),
  );
