import * as z from "zod";

const word = z.string().min(1).max(512);
const account = z.object({ issuer: word, subject: word });

/** A person or service that a provider or a key vouched for. `name` is only for show. A service has an `owner`. */
export const identitySchema = account.extend({
  name: word,
  owner: account.optional(),
  /** As the provider gave it. People may be able to choose it, so it only ever counts against them. */
  username: word.optional(),
});
export type Identity = Readonly<z.output<typeof identitySchema>>;
