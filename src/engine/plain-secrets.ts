import { readSource } from "../secrets/sources.js";
import type { Config } from "../spec/config/index.js";

/** The config's secrets that can be read without running anything, whether or not the task asks for them. */
export async function readPlainSecrets({ secrets, forges }: Config): Promise<{ name: string; value: string }[]> {
  const wanted = [
    ...[...secrets].flatMap(([name, { from }]) =>
      ("aws" in from ? Object.values(from.aws.keys ?? {}) : [from]).map((source) => ({ name, from: source })),
    ),
    ...[...forges.values()].map(({ credential: { key, from } }) => ({ name: key, from })),
  ];
  const { signal } = new AbortController();
  const read = wanted.flatMap(({ name, from }) =>
    "env" in from || "file" in from
      ? [
          readSource({ name, from }, signal).then(
            (text) => ({ name, value: text.trim() }),
            () => ({ name, value: "" }),
          ),
        ]
      : [],
  );
  return Promise.all(read);
}
