import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { bundleOptions } from "./bundle-options.js";

// Any folder directly under dist will do.
const outdir = process.env.MAYFLY_DIST ?? "dist/js";
const entryPoints = { mayfly: "src/cli/main.ts", index: "src/index.ts", schemas: "src/task/json-schemas.ts" };
rmSync(outdir, { recursive: true, force: true });
await build({ ...bundleOptions, entryPoints, outdir });

const { jsonSchemas } = await import(`../${outdir}/schemas.js`);
mkdirSync("schemas", { recursive: true });
for (const [name, schema] of Object.entries(jsonSchemas())) {
  writeFileSync(`schemas/${name}.schema.json`, `${JSON.stringify(schema, null, 2)}\n`);
}
