import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { bundleOptions, commandOptions, toAscii } from "./bundle-options.js";

// Any folder directly under dist will do.
const outdir = process.env.MAYFLY_DIST ?? "dist/js";
const entryPoints = { index: "src/index.ts", schemas: "src/task/json-schemas.ts" };
rmSync(outdir, { recursive: true, force: true });
const [command] = await Promise.all([
  build({ ...commandOptions, entryPoints: ["src/cli/main.ts"], write: false }),
  build({ ...bundleOptions, entryPoints: { mayfly: "src/cli/start.ts" }, outdir, banner: {} }),
  build({ ...bundleOptions, entryPoints, outdir }),
]);
writeFileSync(`${outdir}/command.cjs`, toAscii(command.outputFiles[0].text));

const { jsonSchemas } = await import(`../${outdir}/schemas.js`);
mkdirSync("schemas", { recursive: true });
for (const [name, schema] of Object.entries(jsonSchemas())) {
  writeFileSync(`schemas/${name}.schema.json`, `${JSON.stringify(schema, null, 2)}\n`);
}
