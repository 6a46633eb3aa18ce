// Runs each benchmark in this folder, or those named, and prints the rows as a Markdown table.
import { readdirSync } from "node:fs";
import { availableParallelism, cpus, loadavg } from "node:os";
import { build } from "esbuild";
import { bundleOptions } from "../scripts/bundle-options.js";
import { median } from "./measure.js";

const NOT_BENCHMARKS = ["index.js", "measure.js"];
const all = readdirSync(import.meta.dirname).filter((file) => file.endsWith(".js") && !NOT_BENCHMARKS.includes(file));
const chosen = process.argv.length > 2 ? process.argv.slice(2).map((name) => `${name}.js`) : all;

const round = (value) => Number(value.toPrecision(3));
const spread = (values, unit) =>
  values.length > 1
    ? `${round(median(values))} ${unit} (${round(Math.min(...values))}–${round(Math.max(...values))})`
    : `${round(values[0])} ${unit}`;

console.log(
  `${availableParallelism()} × ${cpus()[0]?.model}, Node ${process.version}, load ${loadavg()[0]}. Medians and ranges.\n`,
);
console.log("| Work | Mayfly | Beside | That | Ratio | Aim |\n|---|---|---|---|---|---|");
for (const file of chosen) {
  // Directly under dist, where the sources find the package's own files.
  const outdir = `${import.meta.dirname}/../dist/bench-${file.slice(0, -3)}`;
  await build({ ...bundleOptions, entryPoints: [`${import.meta.dirname}/${file}`], outdir });
  const { default: measure } = await import(`${outdir}/${file}`);
  for (const { work, beside, ours, theirs, unit, reach = "" } of await measure()) {
    const compared = theirs?.length
      ? [beside, spread(theirs, unit), `${round(median(ours) / median(theirs))}×`]
      : ["", "", ""];
    console.log(`| ${[work, spread(ours, unit), ...compared, reach].join(" | ")} |`);
  }
}
