import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { CLIENT_SECRET } from "./team-app.js";

export const newKey = () => generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey;

/** A real OpenID Connect provider on loopback. Its form takes any account of `groupsOf`, with no password. */
export async function startProvider(groupsOf: Record<string, string[]>) {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as any;
  const issuer = `http://127.0.0.1:${port}`;
  const key = newKey();
  const faults: { changeIdToken?: ((token: string) => string) | undefined } = {};

  function admit(redirectUri: string) {
    const provider = new Provider(issuer, {
      clients: [
        {
          client_id: "mayfly",
          client_secret: CLIENT_SECRET,
          redirect_uris: [redirectUri],
          id_token_signed_response_alg: "ES256",
        },
      ],
      jwks: { keys: [{ ...key.export({ format: "jwk" }), kid: "one" }] },
      cookies: { keys: ["signs the provider's cookies"] },
      claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
      features: { devInteractions: { enabled: false } },
      ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
      findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => ({
          sub,
          email: `${sub}@example.com`,
          email_verified: sub !== "unverified",
          groups: groupsOf[sub],
        }),
      }),
    });
    provider.use(async (context, next) => {
      await next();
      const body = context.body as any;
      if (body?.id_token && faults.changeIdToken) body.id_token = faults.changeIdToken(body.id_token);
    });
    const answer = provider.callback();
    server.on("request", async (request, response) => {
      if (!request.url!.startsWith("/interaction/")) return answer(request, response);
      if (request.method === "GET") {
        const form = '<form method="post"><label>Account<input name="account"></label><button>Sign in</button></form>';
        return response.writeHead(200, { "content-type": "text/html" }).end(form);
      }
      const accountId = new URLSearchParams(await text(request)).get("account")!;
      const grant = new provider.Grant({ accountId, clientId: "mayfly" });
      grant.addOIDCScope(String((await provider.interactionDetails(request, response)).params.scope));
      await provider.interactionFinished(request, response, {
        login: { accountId },
        consent: { grantId: await grant.save() },
      });
    });
  }

  const stop = () => new Promise((closed) => server.close(closed).closeAllConnections());
  return {
    issuer,
    key,
    faults,
    /** Registers Mayfly, once its address is known. */
    admit,
    stop,
    restart: () => once(server.listen(port, "127.0.0.1"), "listening"),
    [Symbol.asyncDispose]: async () => void (await stop()),
  };
}
export type TestProvider = Awaited<ReturnType<typeof startProvider>>;

/** Follows a log-in from `start` as a browser would, until Mayfly gives a page. `send` reaches either server. */
export async function signIn(start: string, account: string, send: typeof fetch = fetch, change = (url: URL) => url) {
  const jar = new Map<string, string>();
  let [url, body] = [new URL(start), undefined as string | undefined];
  for (let hops = 0; hops < 10; hops++) {
    const cookie = [...jar].map((pair) => pair.join("=")).join("; ");
    const reply = await send(url, { redirect: "manual", headers: { cookie }, ...(body && { method: "POST", body }) });
    for (const line of reply.headers.getSetCookie())
      jar.set(...(/^([^=]+)=([^;]*)/.exec(line)!.slice(1) as [string, string]));
    const page = await reply.text();
    body = page.includes('name="account"') ? `account=${account}` : undefined;
    if (reply.headers.has("location")) url = change(new URL(reply.headers.get("location")!, url));
    else if (!body) return { status: reply.status, page, url, cookie, session: jar.get("mayfly") };
  }
  throw new Error("The log-in goes round in circles");
}
