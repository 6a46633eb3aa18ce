/** All of the page's script. Without it, everything but logs and updating in place still works. */
export const SCRIPT = `
const find = (selector) => document.querySelector(selector);
const { base, next } = document.body.dataset;
const REFRESH_MS = 4000;
const MAX_LOG_CHARACTERS = 1e6;

// Storage, unlike a cookie, is this port's alone. It lets a plain link, such as a notification's, find the session.
if (base) localStorage.base = base;
else if (next && localStorage.base) {
  const wasTried = location.pathname.startsWith(localStorage.base) && document.referrer.startsWith(location.origin + "/");
  if (!wasTried) location.replace(localStorage.base + next);
}

const NAME_FIELD = "form[method=post] input[name=by]";
const fillNames = () => document.querySelectorAll(NAME_FIELD).forEach((by) => (by.value ||= localStorage.by ?? ""));
fillNames();
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  form.ariaBusy = "true";
  const by = form.querySelector(NAME_FIELD);
  if (by) localStorage.by = by.value;
  if (form.action.endsWith("/logout")) delete localStorage.base;
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));

addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...document.querySelectorAll("a.main")];
  const step = { j: 1, k: -1 }[event.key];
  const tab = document.querySelectorAll(".top nav a")[event.key - 1];
  if (step) rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
  else if (event.key === "/" && find("input[type=search]")) find("input[type=search]").focus();
  else if (event.key === "d" && find("a[data-key=d]")) find("a[data-key=d]").click();
  else if (/^[1-9]$/.test(event.key) && tab) tab.click();
  else return;
  event.preventDefault();
});

// A form that was refused is answered at its own address, which cannot be loaded again.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);

const LIVE_PART = "main[data-live], [data-refresh]";
async function refresh() {
  const reply = await fetch(location.href).catch(() => undefined);
  if (reply?.status === 401) return location.reload();
  find(".offline").hidden = Boolean(reply?.ok);
  if (!reply?.ok) return;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  const [main, newer] = [find(LIVE_PART), fresh.querySelector(LIVE_PART)];
  if (newer?.tagName !== main.tagName) return location.reload();
  const focused = main.contains(document.activeElement) ? document.activeElement : undefined;
  if (main.querySelector("form:focus-within, details[open]") || !getSelection().isCollapsed) return;
  if (main.innerHTML === newer.innerHTML) return;
  main.replaceWith(newer);
  fillNames();
  document.title = fresh.title;
  [...document.querySelectorAll("main a")].find((link) => link.href === focused?.href)?.focus({ preventScroll: true });
}
async function keepFresh() {
  if (!document.hidden) await refresh().catch(() => {});
  setTimeout(keepFresh, REFRESH_MS);
}
if (find(LIVE_PART)) setTimeout(keepFresh, REFRESH_MS);

function follow(log) {
  const source = new EventSource(log.dataset.source);
  const on = (name, act) => source.addEventListener(name, ({ data }) => act(data && JSON.parse(data)));
  let lastPhase, characters;
  on("open", () => {
    log.replaceChildren();
    [lastPhase, characters, find(".offline").hidden] = [undefined, 0, true];
  });
  on("error", () => (find(".offline").hidden = false));
  on("state", ({ state }) => "live" in log.dataset && (find(".title .tag").textContent = state));
  on("output", ({ phase, text }) => {
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    const add = (name, textContent) => {
      log.append(Object.assign(document.createElement(name), { textContent }));
      characters += textContent.length;
    };
    if (phase !== lastPhase) add("b", phase);
    lastPhase = phase;
    add("span", text);
    for (; characters > MAX_LOG_CHARACTERS; log.firstChild.remove()) characters -= log.firstChild.textContent.length;
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  });
  on("end", () => {
    source.close();
    if ("live" in log.dataset) location.reload();
  });
  return source;
}
const log = find("pre[data-source]");
if (log) {
  // A browser has only six connections to a server, so a hidden tab gives its own back.
  let source = follow(log);
  addEventListener("visibilitychange", () => {
    if (!("live" in log.dataset)) return;
    source.close();
    if (!document.hidden) source = follow(log);
  });
}
`;
