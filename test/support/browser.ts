import { pathToFileURL } from "node:url";
import { chromium, type Page } from "playwright-core";
import { findTool } from "./tools.js";

export const CHROMIUM = findTool("chromium");

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  // Even a page that broke out could look up no name.
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export interface Visit {
  readonly page: Page;
  /** Each request but the one for the page itself, each dialog, and each error or policy violation. */
  readonly incidents: string[];
}

export async function openBrowser() {
  const browser = await chromium.launch({ executablePath: CHROMIUM!, args: FLAGS });
  return {
    async visit(file: string, options: Parameters<typeof browser.newPage>[0] = {}): Promise<Visit> {
      const page = await browser.newPage(options);
      const url = pathToFileURL(file).href;
      const incidents: string[] = [];
      page.on("request", (request) => request.url() !== url && incidents.push(`request ${request.url()}`));
      page.on("console", (message) => message.type() === "error" && incidents.push(`error ${message.text()}`));
      page.on("dialog", (dialog) => {
        incidents.push(`dialog ${dialog.message()}`);
        return dialog.dismiss();
      });
      await page.goto(url, { timeout: 0 });
      return { page, incidents };
    },
    /** A page in a profile of its own. Here an incident is a request to another origin, an alert, or a script's error. */
    async browse(url: string, options: Parameters<typeof browser.newPage>[0] = {}): Promise<Visit> {
      const page = await (await browser.newContext(options)).newPage();
      page.setDefaultTimeout(200_000);
      const incidents: string[] = [];
      const isOwn = (address: string) => address.startsWith(`${new URL(url).origin}/`);
      page.on("request", (request) => isOwn(request.url()) || incidents.push(`request ${request.url()}`));
      page.on("console", (message) => /Content Security Policy/.test(message.text()) && incidents.push(message.text()));
      page.on("pageerror", (error) => incidents.push(`error ${error.message}`));
      page.on("dialog", (dialog) => {
        if (dialog.type() !== "confirm") incidents.push(`dialog ${dialog.message()}`);
        return dialog.accept();
      });
      await page.goto(url);
      return { page, incidents };
    },
    [Symbol.asyncDispose]: () => browser.close(),
  };
}
