import type { Clock } from "../../../base/clock.js";
import { bedrockRegionOf, vertexLocationOf } from "../../../policy/cloud-models.js";
import { coversHost, type HostPattern } from "../../../policy/hosts.js";
import type { ModelConfig } from "../../../spec/config/model.js";
import type { ProviderTool } from "../../../spec/grant/provider-tools.js";
import { MAX_JOURNALLED_CHARACTERS } from "../limits.js";
import { type Denial, deny, type Interceptor, type Request } from "../messages.js";
import type { ModelCalls } from "./calls.js";
import type { CloudCalls } from "./cloud-calls.js";
import { isCapChosen, isCapped, type Ledger } from "./ledger.js";
import { denyDisguised, denyHosted, denyUnbounded } from "./refusals.js";
import { type CallRoute, type Route, routeOf } from "./routes.js";

export interface MeterOptions {
  readonly ledger: Ledger;
  /** Nobody set the cap in dollars. */
  readonly isUsdDefault?: boolean;
  readonly clock?: Clock | undefined;
  readonly config: ModelConfig | undefined;
  /** Beside the providers' own and the config's. */
  readonly modelHosts: readonly HostPattern[];
  readonly providerTools: readonly ProviderTool[];
}

function refusalOf(route: Exclude<Route, CallRoute>, { method, path }: Request, options: MeterOptions) {
  const what = `${method} ${path}`;
  const unlessUncapped = (): Denial | undefined => (isCapChosen(options) ? denyUnbounded(what, true) : undefined);
  switch (route.kind) {
    case "websocket":
      // This status moves a client to HTTP at once.
      return deny("model calls over a WebSocket cannot be checked; send them over HTTP", 426);
    case "disguised":
      return denyDisguised();
    case "unknown":
      return deny(`Mayfly does not know what ${what} makes this provider do`);
    case "unmetered":
      return unlessUncapped();
    case "hosted":
      if (!options.providerTools.includes(route.needs)) return denyHosted(what, route.needs);
      return route.isFree ? undefined : unlessUncapped();
  }
}

/** Holds model calls to the run's budget and to its grant of provider tools. Other requests pass untouched. */
export function createMeter(options: MeterOptions): Interceptor {
  const modelHosts = [...options.modelHosts, ...(options.config?.hosts ?? [])];
  let calls: Promise<ModelCalls> | undefined;
  let cloudCalls: Promise<CloudCalls> | undefined;
  const serve: ModelCalls["serve"] = async (exchange) => {
    calls ??= import("./calls.js").then(({ ModelCalls }) => new ModelCalls(options));
    return (await calls).serve(exchange);
  };

  return async (request, send, signal) => {
    const route = request.signing?.holdsStoredData ? undefined : routeOf(request, modelHosts);
    if (route === undefined) return send(request);
    if (route.kind === "call") return serve({ route, request, send, signal });
    if (route.kind === "unmetered" && (bedrockRegionOf(request.host) ?? vertexLocationOf(request.host))) {
      cloudCalls ??= import("./cloud-calls.js").then(({ CloudCalls }) => new CloudCalls());
      const reply = (await cloudCalls).serve(request, send, signal, serve);
      if (reply) return reply;
      // A preset's rules reach every model on its host, which nobody chose to leave out of the default cap.
      const isPresets = options.modelHosts.some((host) => coversHost(host, request.host));
      if (isCapped(options.ledger) && (isPresets || (await cloudCalls).mayGenerate(request))) {
        return denyUnbounded(`${request.method} ${request.path}`, isCapChosen(options));
      }
    }
    const refusal = refusalOf(route, request, options);
    if (refusal) return refusal;
    if (!(route.kind === "hosted" && route.isFree)) {
      await options.ledger.record({
        type: "model.unmetered",
        host: request.host,
        urlPath: request.path.slice(0, MAX_JOURNALLED_CHARACTERS),
      });
    }
    return send(request);
  };
}
