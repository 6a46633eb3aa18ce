// The commit's code runs only inside the page, where it cannot reach the verdict's file.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";

const { CHROME_BIN, MAYFLY_EVIDENCE_DIR, MAYFLY_VERDICT_FILE } = process.env;
const app = process.argv[2];
const findings = [];

const browser = await chromium.launch({ executablePath: CHROME_BIN });
const page = await browser.newPage({ viewport: { width: 560, height: 360 } });
page.on("pageerror", (error) => findings.push(`The page threw: ${error.message}`));
await page.route("http://localhost/**", (route) =>
  route.fulfill({ path: join(app, new URL(route.request().url()).pathname) }).catch(() => route.abort()),
);

async function expectStatus(after, wanted, picture) {
  const shown = await page.getByRole("status").textContent();
  if (shown !== wanted) findings.push(`After ${after}, the status says "${shown}", not "${wanted}".`);
  await page.screenshot({ path: join(MAYFLY_EVIDENCE_DIR, picture) });
}

try {
  await page.goto("http://localhost/index.html");
  for (const item of ["Bread", "Apples", "Tea"]) {
    await page.getByLabel("Item").fill(item);
    await page.getByRole("button", { name: "Add" }).click();
  }
  await expectStatus("adding three items", "3 left to buy", "1-added.png");
  await page.getByLabel("Apples").check();
  await expectStatus("ticking one off", "2 left to buy", "2-ticked.png");
} catch (error) {
  findings.push(error.message);
}
await browser.close();
writeFileSync(MAYFLY_VERDICT_FILE, JSON.stringify({ verdict: findings.length === 0 ? "pass" : "fail", findings }));
