import * as z from "zod";
import { orEmpty, section } from "../fields.js";
import type { SecretSource } from "../grant/secret-grant.js";
import { resolveSource, secretSourceSchema } from "./secret.js";

export const isLoopback = (url: string): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(url).hostname);

const baseUrl = z.string().refine((text) => /^https?:\/\/[^\s@?#\\]+$/.test(text) && URL.canParse(text), {
  error: "must be a URL with no log-in or query, such as https://api.openai.com/v1",
  abort: true,
});

const embeddingsSchema = section({
  baseUrl: baseUrl.describe("An OpenAI-compatible API, such as https://api.openai.com/v1. It gets docs and queries."),
  model: z.string().trim().min(1).max(256).describe("Such as text-embedding-3-small."),
  key: secretSourceSchema.optional().describe("Sent as a bearer token. No sandbox gets it."),
})
  .refine(({ baseUrl: url, key }) => !key || url.startsWith("https:") || isLoopback(url), {
    error: "must be https, as the key would cross the network in the clear",
    path: ["baseUrl"],
  })
  .describe("Lets recall and `mayfly search` go by meaning as well as by keyword.");

export interface EmbeddingsSettings {
  /** Of the endpoint itself. */
  readonly url: string;
  readonly model: string;
  readonly key: SecretSource | undefined;
}

const resolve = ({ baseUrl, model, key }: z.output<typeof embeddingsSchema>, folder: string): EmbeddingsSettings => ({
  url: `${baseUrl.replace(/(\/embeddings)?\/?$/, "")}/embeddings`,
  model,
  key: key && resolveSource(key, folder),
});

export const configSection = { schema: orEmpty(embeddingsSchema), resolve };
