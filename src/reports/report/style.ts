export const STYLE = `
:root {
  color-scheme: light;
  --page: #f5f6f8; --card: #fff; --well: #f5f6f8; --edge: #e1e4ea; --ink: #171b24; --soft: #5b6475;
  --good: #12733d; --bad: #c02630; --warn: #8a5a00; --info: #3556d4; --plain: #a7afbe;
  --mono: ui-monospace, "SF Mono", "JetBrains Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    color-scheme: dark;
    --page: #0d1017; --card: #161a23; --well: #10141b; --edge: #282e3b; --ink: #e7eaf0; --soft: #99a2b3;
    --good: #52d08a; --bad: #ff8288; --warn: #ecbb54; --info: #8ba5ff; --plain: #566075;
  }
}
.good { --tone: var(--good) } .bad { --tone: var(--bad) } .warn { --tone: var(--warn) }
.info { --tone: var(--info) } .plain { --tone: var(--plain) }

* { box-sizing: border-box; margin: 0; padding: 0; min-width: 0 }
body {
  max-width: 1120px; margin: auto; padding: 20px 24px 32px; background: var(--page); color: var(--ink);
  font: 14px/1.5 Inter, system-ui, -apple-system, "Segoe UI", sans-serif; overflow-wrap: anywhere;
}
ul, ol { list-style: none }
code, pre, .file table, .command { font-family: var(--mono); font-size: 12.5px; font-variant-ligatures: none }
code, dd, .reason, .advice, .by, .tag { unicode-bidi: isolate }
code { white-space: pre-wrap }
small, .remark, .figure, .counts, .more, dt, footer { color: var(--soft); font-size: 12.5px }
summary { cursor: pointer }
:focus-visible { outline: 2px solid var(--info); outline-offset: -2px }

body > header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 10px; padding: 0 2px 14px }
body > header b { font-size: 16px; letter-spacing: -.02em }
body > header span::before { content: "/"; margin-right: 10px; color: var(--plain) }
body > header code { margin-left: auto; color: var(--soft) }
footer { padding: 18px 2px 0 }
main, .pair, .totals { display: grid; gap: 14px }
.pair { grid-template-columns: 1fr 1fr }
.pair > div { display: flex; flex-direction: column; gap: inherit }
.pair section:last-child { flex-grow: 1 }
section, .totals a { background: var(--card); border: 1px solid var(--edge); border-radius: 12px; overflow: hidden }
section { padding: 16px 20px; scroll-margin: 14px }
section > header { display: flex; justify-content: space-between; align-items: baseline; gap: 12px; margin-bottom: 8px }
section > header span { color: var(--soft); font-size: 12.5px }
h2 { font-size: 15px; font-weight: 600; letter-spacing: -.01em }
h3, dt { font-size: 11px; font-weight: 600; letter-spacing: .05em; text-transform: uppercase; color: var(--soft) }
h3 { margin: 14px 0 2px }
.remark { margin-top: 6px }

#verdict { padding: 0; border-color: color-mix(in srgb, var(--tone) 35%, var(--edge)) }
.headline { display: flex; gap: 16px; align-items: center; padding: 20px; background: color-mix(in srgb, var(--tone) 9%, var(--card)) }
.headline svg { flex: none; width: 44px; height: 44px }
.headline circle { fill: var(--tone) }
.headline path { fill: none; stroke: var(--card); stroke-width: 2.2; stroke-linecap: round; stroke-linejoin: round }
h1 { color: var(--tone); font-size: 26px; line-height: 1.2; letter-spacing: -.025em }
.headline code { font-size: 13px }
.alarm { padding: 10px 20px; color: var(--bad); background: color-mix(in srgb, var(--bad) 12%, var(--card)) }
dl { display: grid; grid-template-columns: repeat(3, 1fr); gap: 12px 24px; padding: 16px 20px }
dl:empty { display: none }

.totals { grid-template-columns: repeat(6, 1fr) }
.totals a { padding: 11px 16px; color: inherit; text-decoration: none }
.totals a:hover { border-color: var(--plain) }
.totals b { display: block; font-size: 22px; font-weight: 600; line-height: 1.3; letter-spacing: -.02em; color: var(--tone, inherit) }
.totals span { display: block; line-height: 1.35; color: var(--soft); font-size: 12.5px }

.tag {
  flex: none; padding: 0 8px; border-radius: 10px; font-size: 11.5px; font-weight: 500; line-height: 20px; white-space: nowrap;
  color: var(--tone); background: color-mix(in srgb, var(--tone) 12%, var(--card));
}
.tag.plain { color: var(--soft); background: color-mix(in srgb, var(--plain) 20%, var(--card)) }
.figure, .counts, .uses { flex: none; margin-left: auto; font-variant-numeric: tabular-nums; white-space: nowrap }
.bar { width: 100%; height: 8px; align-self: center }
.bar rect { fill: var(--tone) }
.bar .track { fill: var(--well) }

.timeline li { display: grid; grid-template-columns: 7.5em 1fr 3.8em; gap: 0 10px; padding: 1px 0; color: var(--soft); font-size: 13px }
.timeline span:nth-child(3) { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.timeline .phase { color: var(--ink); font-weight: 600 }
.timeline small { grid-column: 2 / 4; font-size: 11.5px; font-weight: 400 }

.rows > li { padding: 7px 0; overflow: hidden }
.rows > li + li, .rest { border-top: 1px solid var(--edge) }
.rows div, .tree div, .tree summary, .file summary { display: flex; align-items: baseline; gap: 8px }
.rows .bar { flex: 0 0 45%; height: 6px; margin-left: auto }
.command { display: block; padding-left: 2ch; text-indent: -2ch; white-space: pre-wrap; font-size: 11.5px }
.rest > summary { padding: 7px 0 0; color: var(--info); font-size: 12.5px }
#denials p { font-size: 13px }
.reason { color: var(--bad) }
.notes { list-style: disc; padding: 2px 0 0 16px; color: var(--soft); font-size: 12.5px }
.advice { display: block; font-size: 12.5px; color: var(--soft) }

.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(300px, 100%), 1fr)); gap: 14px; margin-top: 10px }
figure img { display: block; max-width: 100%; max-height: 40em; margin-bottom: 4px; border: 1px solid var(--edge); border-radius: 8px }

.tree ul { margin-left: 4px; padding-left: 10px; border-left: 1px solid var(--edge) }
.tree li div, .tree summary { padding: 2px 0 }
.tree li div, .more { padding-left: 14px }
.tree summary::before, .file summary::before {
  content: ""; flex: none; width: 6px; height: 6px; border: solid var(--soft); border-width: 0 1.5px 1.5px 0;
  transform: translateY(-1px) rotate(-45deg);
}
.tree [open] > summary::before, .file[open] > summary::before { transform: translateY(-3px) rotate(45deg) }
.area { padding: 5px 0 }
.area > ul { max-height: 30em; overflow: auto }
.area + .area { border-top: 1px solid var(--edge) }
.area b { font-weight: 500 }
.uses { display: flex; gap: 5px; align-items: baseline }
.by { max-width: 13em; overflow: hidden; text-overflow: ellipsis; color: var(--soft); font-size: 11.5px }

.file, pre { margin-top: 10px; border: 1px solid var(--edge); border-radius: 8px; overflow: hidden }
.file + .file { content-visibility: auto; contain-intrinsic-size: auto 40px }
.file summary { flex-wrap: wrap; padding: 7px 12px; background: var(--well) }
.file .remark { margin: 6px 12px }
ins, del { text-decoration: none } ins { color: var(--good) } del { color: var(--bad) }
.file table { width: 100%; table-layout: fixed; border-collapse: collapse; tab-size: 4 }
.file td { vertical-align: top; white-space: pre-wrap; line-height: 20px }
.file td:nth-child(1) { width: 4.2em; padding-right: 8px; text-align: right; white-space: nowrap; color: var(--soft); user-select: none }
.file td:nth-child(2) { width: 1.6em; text-align: center; color: var(--tone); user-select: none }
.added { --tone: var(--good) } .removed { --tone: var(--bad) } .hunk { --tone: var(--info); color: var(--soft) }
.added, .removed, .hunk { background: color-mix(in srgb, var(--tone) 10%, var(--card)) }
pre { max-height: 32em; padding: 10px 12px; overflow: auto; white-space: pre-wrap; background: var(--well) }
pre.prose { max-height: none }
.headline p, span.prose { white-space: pre-wrap }
/* A reversed column starts scrolled to its end. */
pre.end { display: flex; flex-direction: column-reverse }
pre.short { max-height: 12em }
pre.failure { max-height: 24em; border-color: color-mix(in srgb, var(--bad) 35%, var(--edge)) }

@media screen and (max-width: 800px) {
  .pair { grid-template-columns: 1fr }
  .totals { grid-template-columns: repeat(3, 1fr) }
  dl { grid-template-columns: 1fr 1fr }
}
@media screen and (max-width: 480px) {
  body { padding: 14px 12px }
  main, .pair, .totals { gap: 10px }
  section, dl, .headline { padding: 14px }
  .totals a { padding: 9px 12px }
  .totals b { font-size: 18px }
  dl { grid-template-columns: 1fr; gap: 8px }
  .by { display: none }
  .timeline small { grid-column: 1 / 4 }
  .rows div { flex-wrap: wrap }
}
@page { margin: 14mm }
@media print {
  :root { --page: #fff; print-color-adjust: exact }
  body { max-width: none; padding: 0; zoom: .8 }
  main, .pair, .pair > div { display: block }
  section, .totals { margin-bottom: 12px }
  section { overflow: visible }
  #verdict { overflow: hidden }
  #verdict, #timeline, .totals, .rows > li, tr { break-inside: avoid }
  section > header, h3, summary { break-after: avoid }
  pre, pre.short, pre.failure, .area > ul { max-height: none; overflow: visible }
  .rest > summary { display: none }
  .file + .file, .rest::details-content, .file::details-content { content-visibility: visible }
}
`;
