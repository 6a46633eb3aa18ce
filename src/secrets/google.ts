import { GoogleAuth, Impersonated } from "google-auth-library";
import * as z from "zod";
import { messageOf } from "../base/errors.js";
import { parseJson } from "../base/json.js";
import { Secret } from "../base/secret.js";
import type { GoogleSource } from "../spec/grant/secret-grant.js";
import type { Loan } from "./broker.js";
import type { CloudAccess } from "./cloud.js";
import { toSecret, unavailable } from "./sources.js";

const SCOPES = ["https://www.googleapis.com/auth/cloud-platform"];
const optionalText = z.string().optional();
const credentialsSchema = z.looseObject({ type: z.string(), private_key: optionalText, refresh_token: optionalText });

async function readCredentials({ credentials }: GoogleSource, access: CloudAccess) {
  if (credentials === undefined) return undefined;
  const key = `secrets.${access.name}.google.credentials`;
  const { data } = credentialsSchema.safeParse(parseJson(await access.read(credentials, key)));
  if (!data) throw unavailable(access, "it is not a Google credentials file", `Make ${key} give that file's JSON.`);
  if (data.refresh_token) access.remember(new Secret(data.refresh_token));
  return data;
}

/** Only the access tokens reach a relay. What mints them stays in the supervisor. */
export async function leaseGoogle(source: GoogleSource, access: CloudAccess): Promise<Loan["lease"]> {
  const credentials = await readCredentials(source, access);
  const fetchImplementation: typeof fetch = (url, init) => access.fetch(url, { ...init, signal: access.signal });
  const clientOptions = { transporterOptions: { fetchImplementation } };
  const mint = async () => {
    // A new client each time, as one keeps its token until minutes before that expires. Without a project, the library
    // would run gcloud and ask the metadata server for one, which a token does not need.
    const sourceClient = await new GoogleAuth({
      credentials,
      scopes: SCOPES,
      clientOptions,
      projectId: "-",
    }).getClient();
    const client = source.impersonate
      ? new Impersonated({ ...clientOptions, sourceClient, targetPrincipal: source.impersonate, targetScopes: SCOPES })
      : sourceClient;
    const { token } = await client.getAccessToken();
    return { token: token ?? "", expiresAtMs: client.credentials.expiry_date };
  };
  return async () => {
    const { token, expiresAtMs } = await mint().catch((error: unknown) => {
      access.signal.throwIfAborted();
      const remedy = `Check secrets.${access.name}.google${credentials ? "" : ", or run `gcloud auth application-default login`"}.`;
      throw unavailable(access, `Google gave no token (${access.redact(messageOf(error)).slice(0, 300)})`, remedy);
    });
    return { value: toSecret(access, token), expiresAt: expiresAtMs ? new Date(expiresAtMs) : undefined };
  };
}
