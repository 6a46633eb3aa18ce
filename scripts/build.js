import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { bundleOptions, LATE_LIBRARIES, scriptOf, scriptOptions, toAscii } from "./bundle-options.js";
import { noticesOf } from "./notices.js";

// Any folder directly under dist will do.
const outdir = process.env.MAYFLY_DIST ?? "dist/js";
const entryPoints = { index: "src/index.ts", schemas: "src/task/json-schemas.ts" };
rmSync(outdir, { recursive: true, force: true });
const scripts = {
  command: "src/cli/main.ts",
  ...Object.fromEntries(LATE_LIBRARIES.map((name) => [scriptOf(name), name])),
};
const builds = await Promise.all([
  build({ ...scriptOptions, entryPoints: scripts, outdir, write: false, metafile: true }),
  build({ ...bundleOptions, entryPoints: { mayfly: "src/cli/start.ts" }, outdir, banner: {}, metafile: true }),
  build({ ...bundleOptions, entryPoints, outdir, metafile: true }),
]);
for (const { path, text } of builds[0].outputFiles) writeFileSync(path, toAscii(text));
writeFileSync(`${outdir}/THIRD-PARTY-NOTICES.txt`, noticesOf(builds.map(({ metafile }) => metafile)));

const { jsonSchemas } = await import(`../${outdir}/schemas.js`);
mkdirSync("schemas", { recursive: true });
for (const [name, schema] of Object.entries(jsonSchemas())) {
  writeFileSync(`schemas/${name}.schema.json`, `${JSON.stringify(schema, null, 2)}\n`);
}
