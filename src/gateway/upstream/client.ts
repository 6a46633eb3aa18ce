import { coversHost } from "../../policy/hosts.js";
import type { GatewayOptions } from "../gateway.js";
import { MAX_POOLED_ORIGINS } from "../limits.js";
import type { Reply } from "../messages.js";
import type { Call } from "./call.js";
import { Connector, type Route } from "./connector.js";
import { systemDial, systemResolve } from "./dial.js";
import { Origin } from "./origin.js";

/** Sends allowed requests. It follows no redirect: the client's next request is judged anew. */
export class UpstreamClient {
  readonly #options: GatewayOptions;
  readonly #connector: Connector;
  /** The least recently used comes first. */
  readonly #origins = new Map<string, Origin>();

  constructor(options: GatewayOptions) {
    this.#options = options;
    this.#connector = new Connector(options.resolve ?? systemResolve, options.dial ?? systemDial);
  }

  /** Resolves with the reply's head. Rejects with `PrivateAddressError`, or with why the host gave no reply. */
  send(call: Call): Promise<Reply> {
    const { protocol, host, port } = call.request;
    // A mirror's connection, which may be private, must not serve another rule for the same name.
    const mirrorIndex = call.mirror ? this.#options.policy.allow.findIndex(({ mirror }) => mirror === call.mirror) : "";
    const key = `${protocol} ${host} ${port} ${mirrorIndex}`;
    const origin = this.#origins.get(key) ?? new Origin(this.#routeOf(call), this.#connector);
    this.#origins.delete(key);
    this.#origins.set(key, origin);
    for (const [oldestKey, oldest] of this.#origins) {
      if (this.#origins.size <= MAX_POOLED_ORIGINS) break;
      oldest.retire();
      this.#origins.delete(oldestKey);
    }
    return origin.send(call);
  }

  close(): void {
    this.#connector.close();
  }

  #routeOf({ request: { protocol, host, port }, mirror }: Call): Route {
    const { connectTo, allowPrivate, ca } = this.#options.upstream;
    const redirected = connectTo.get(`${host}:${port}`);
    return {
      protocol,
      host,
      port,
      endpoint: redirected ?? { host, port },
      mayBePrivate: Boolean(redirected ?? mirror) || allowPrivate.some((pattern) => coversHost(pattern, host)),
      proxy: redirected ? undefined : mirror?.proxy,
      ca: [ca, mirror?.ca].filter(Boolean).join("\n"),
    };
  }
}
