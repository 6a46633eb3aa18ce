import { type Html, html } from "../../reports/report/html.js";
import { documentOf, logo, notice } from "./layout.js";

export const loginPage = (next: string, problem?: string): string =>
  documentOf(
    "Log in",
    html`<body data-next="${next}"><main class="login"><section><h1>${logo}mayfly</h1>
      ${problem && notice("bad", problem)}
      <form method="post" action="/login"><input type="hidden" name="next" value="${next}">
        <label>Token<input name="token" type="password" autocomplete="current-password" required autofocus></label>
        <button class="primary">Log in</button></form>
      <p class="remark">Open the link that <code>mayfly serve</code> printed, or paste the token from
        <code>serve/token</code> in Mayfly's home.</p></section></main></body>`,
  );

const framed = (body: Html) =>
  documentOf("Log in", html`<body><main class="login"><section><h1>${logo}mayfly</h1>${body}</section></main></body>`);

/** A link, as the page's policy lets no form lead to another site. */
export const teamLoginPage = (next: string): string =>
  framed(html`<p><a class="button primary" href="/login/start?${`${new URLSearchParams({ next })}`}">Log in</a></p>
    <p class="remark">With your organisation's account.</p>`);

export const codePage = (code: string): string =>
  framed(html`<label>Paste this code into <code>mayfly login</code><input name="code" readonly value="${code}"></label>
    <p class="remark">It lets a command act as you. If you did not run that command yourself, close this page, and give
      the code to nobody.</p>`);

export const welcomePage = (path: string): string =>
  documentOf(
    "Logged in",
    html`<body><a href="${path}">Continue</a></body>`,
    html`<meta http-equiv="refresh" content="0; url=${path}">`,
  );
