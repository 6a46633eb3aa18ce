import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { bundleOptions, LATE_LIBRARIES, scriptOf, scriptOptions, toAscii } from "./bundle-options.js";

// Any folder directly under dist will do.
const outdir = process.env.MAYFLY_DIST ?? "dist/js";
const entryPoints = { index: "src/index.ts", schemas: "src/task/json-schemas.ts" };
rmSync(outdir, { recursive: true, force: true });
const scripts = {
  command: "src/cli/main.ts",
  ...Object.fromEntries(LATE_LIBRARIES.map((name) => [scriptOf(name), name])),
};
const [{ outputFiles }] = await Promise.all([
  build({ ...scriptOptions, entryPoints: scripts, outdir, write: false }),
  build({ ...bundleOptions, entryPoints: { mayfly: "src/cli/start.ts" }, outdir, banner: {} }),
  build({ ...bundleOptions, entryPoints, outdir }),
]);
for (const { path, text } of outputFiles) writeFileSync(path, toAscii(text));

const { jsonSchemas } = await import(`../${outdir}/schemas.js`);
mkdirSync("schemas", { recursive: true });
for (const [name, schema] of Object.entries(jsonSchemas())) {
  writeFileSync(`schemas/${name}.schema.json`, `${JSON.stringify(schema, null, 2)}\n`);
}
