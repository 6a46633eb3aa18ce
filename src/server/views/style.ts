import { STYLE as REPORT_STYLE } from "../../reports/report/style.js";

export const STYLE = `${REPORT_STYLE}
@media (min-width: 861px) { html { scrollbar-gutter: stable } }
body { max-width: 1200px; padding-top: 0 }
[hidden] { display: none !important }
a { color: var(--info); text-decoration: none }
a:hover { text-decoration: underline }
main { grid-template-columns: minmax(0, 1fr) }
.skip { position: absolute; top: -60px; padding: 8px 12px; background: var(--card) }
.skip:focus { top: 8px }

.top { display: flex; align-items: center; gap: 0 24px; margin-bottom: 22px; border-bottom: 1px solid var(--edge) }
.top b, .login h1 { display: flex; align-items: center; gap: 7px; font-size: 17px; letter-spacing: -.02em }
.logo { width: 1.3em; height: 1.3em; fill: var(--info) }
.top nav { display: flex; gap: 4px }
.top nav a { margin-bottom: -1px; padding: 15px 10px; border-bottom: 2px solid transparent; color: var(--soft); font-weight: 500; white-space: nowrap }
.top nav a:hover { color: var(--ink); text-decoration: none }
.top nav [aria-current] { border-color: var(--info); color: var(--ink) }
.self { display: flex; align-items: center; gap: 16px; margin-left: auto }
.self small { max-width: 16em; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.self > :not(small) { flex: none }
a.button { padding: 4px 12px; border: 1px solid var(--info); border-radius: 8px; font-weight: 500; white-space: nowrap; text-decoration: none }
kbd { margin: 0 2px; padding: 0 5px; border: 1px solid var(--edge); border-radius: 4px; background: var(--card); font: 11px var(--mono) }
.keys { text-align: center; word-spacing: 3px }

.title, .actions { display: flex; flex-wrap: wrap; align-items: center; gap: 8px 12px }
.title h1, .login h1 { color: var(--ink); font-size: 22px }
.title > code { color: var(--soft) }
.title .actions { margin-left: auto; gap: 8px 16px }
.switch { display: flex; padding: 3px; border-radius: 9px; background: color-mix(in srgb, var(--plain) 22%, var(--page)) }
.switch a { padding: 3px 12px; border-radius: 7px; color: var(--soft); font-weight: 500; white-space: nowrap }
.switch a:hover { color: var(--ink); text-decoration: none }
.switch [aria-current] { background: var(--card); color: var(--ink) }

button, input, select, textarea { padding: 6px 12px; border: 1px solid color-mix(in srgb, var(--plain) 70%, var(--edge)); border-radius: 8px; background: var(--card); color: inherit; font: inherit }
button { color: var(--tone, inherit); font-weight: 500; white-space: nowrap; cursor: pointer }
button:hover { border-color: var(--tone, var(--soft)) }
button:focus-visible { outline-offset: 2px }
button.primary { border-color: var(--info); background: var(--info); color: var(--card) }
button.quiet { padding: 6px 0; border: 0; background: none; color: var(--soft); font-weight: 400 }
[aria-busy] button { opacity: .5; cursor: progress }
label { display: grid; gap: 3px; margin: 10px 0; font-size: 13px; font-weight: 500 }
label > * { font-size: 14px; font-weight: 400; resize: vertical }
label.check { display: flex; align-items: center; gap: 8px }
.filters { display: flex; flex-wrap: wrap; gap: 8px }
label > small { color: var(--soft); font-size: 12.5px }
[aria-invalid] { border-color: var(--bad) }
.problem { margin: -6px 0 10px; color: var(--bad); font-size: 13px }
textarea.source { font-family: var(--mono); font-size: 12.5px; white-space: pre }
.inputs { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(9.5em, 100%), 1fr)); gap: 0 12px }
.filters label { margin: 6px 0 0 }
.filters > input { flex: 1 1 18em }
.filters details { flex: 100% }
.filters summary, .steps summary { width: fit-content; color: var(--info); font-size: 13px }
.start { max-width: 760px }
.steps { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(17em, 100%), 1fr)); gap: 18px 32px }
.steps form > p:first-of-type { margin-bottom: 10px; color: var(--soft); font-size: 13px }
.steps details { margin-bottom: 10px }
.part { display: grid; gap: inherit }
.part:empty { display: none }
#held, #grant { border-color: color-mix(in srgb, var(--warn) 45%, var(--edge)) }
#held form + form { margin-top: 14px; padding-top: 14px; border-top: 1px solid var(--edge) }
:is(#held, #grant) label { max-width: 22em }
#grant .rows div { align-items: center }
#grant button.figure { padding: 3px 12px; color: var(--info) }
#held .actions { margin-top: 10px }

.notice { white-space: pre-wrap; padding: 9px 14px; border: 1px solid color-mix(in srgb, var(--tone) 35%, var(--edge)); border-radius: 10px; background: color-mix(in srgb, var(--tone) 9%, var(--card)) }
.offline { margin-bottom: 14px }
.empty { padding: 30px 20px; text-align: center }
.empty p { max-width: 40em; margin: 4px auto 0; color: var(--soft) }
.empty code { color: var(--ink) }
.flush { padding: 0 }
.totals.four { grid-template-columns: repeat(4, 1fr) }
.totals a:hover { text-decoration: none }

.list { margin: 0 -20px -16px }
section > .list:first-child { margin-top: -17px }
.list > li { position: relative; display: grid; grid-template-columns: 9.6em minmax(0, 1fr) auto; align-items: center; gap: 2px 14px; padding: 9px 20px; border-top: 1px solid var(--edge) }
.list > li:has(a.main):is(:hover, :focus-within) { background: var(--well) }
.list > li > .tag { justify-self: start }
.tags { display: grid; justify-items: start; gap: 4px }
.hits { grid-column: 2 / 4; color: var(--soft); font-size: 12.5px }
.hits li { margin-top: 2px }
.hits code { color: var(--ink) }
.list small { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; unicode-bidi: isolate }
.list .figure { text-align: right }
.list .figure > :first-child { color: var(--ink) }
.list a.main { color: inherit; font-weight: 600; text-decoration: none; outline: 0 }
.list a.main::after { content: ""; position: absolute; inset: 0 }
.list a.main:focus-visible::after { outline: 2px solid var(--info); outline-offset: -2px; border-radius: 11px }
.list a.main ~ code, .list .aside { margin-left: 8px; color: var(--soft); font-size: 12px }
.list.loops > li { grid-template-columns: 5.5em minmax(0, 1fr) 240px 11em }
.tag.info.live::before { content: ""; display: inline-block; width: 6px; height: 6px; margin: 0 6px 1px 0; border-radius: 3px; background: currentColor }
@media (prefers-reduced-motion: no-preference) { .live::before { animation: pulse 1s alternate infinite } }
@keyframes pulse { to { opacity: .25 } }
.turn { color: var(--soft); font-size: 12.5px }
.list b { font-weight: 600 }
.pager { display: grid; grid-template-columns: 1fr auto 1fr; gap: 16px; color: var(--soft) }
.pager > :last-child { text-align: right }

.plot { display: block; width: 100% }
.plot rect { fill: var(--tone) }
.plot .slot { fill: var(--well) }
.plot line { stroke: var(--soft); stroke-dasharray: 3 4 }
.plot a:is(:hover, :focus) rect { opacity: .65 }
.legend { display: flex; flex-wrap: wrap; gap: 6px; margin-top: 10px }
.axis { display: flex; justify-content: space-between; margin-top: 4px; color: var(--soft); font-size: 12px }

.scroll { margin: 0 -20px -16px; overflow-x: auto }
.grid { width: 100%; border-collapse: collapse; white-space: nowrap; font-variant-numeric: tabular-nums }
.grid :is(td, th) { padding: 8px 12px; text-align: right }
.grid tbody tr { border-top: 1px solid var(--edge) }
.grid thead th { color: var(--soft); font-size: 12px; font-weight: 500 }
.grid tr > :first-child { padding-left: 20px; text-align: left }
.grid.wide :is(td, thead th):not(:first-child, :last-child) { padding-inline: 8px }
.grid tbody th { min-width: 11em; white-space: normal }
.grid tr > :last-child { padding-right: 20px }
.grid .bar { width: 80px; margin-left: 8px }

pre.log { height: calc(100vh - 290px); min-height: 16em; max-height: none; margin: 0; padding: 14px 20px; border-radius: 12px; background: var(--card) }
.log b { display: block; margin: 12px 0 4px; color: var(--info); font-size: 11px; letter-spacing: .05em; text-transform: uppercase }
.log b:first-child { margin-top: 0 }
.log:empty::before { content: "Nothing was printed."; color: var(--soft) }
.log[data-live]:empty::before { content: "Waiting for output…" }

.review { display: grid; grid-template-columns: minmax(0, 1fr) 350px; align-items: start; gap: 14px }
.review > div { display: grid; gap: inherit }
.review dl { grid-template-columns: 1fr 1fr; padding: 14px 0 0 }
.purpose { max-height: 14em; overflow: auto; white-space: pre-wrap }
#decision { position: sticky; top: 14px; max-height: calc(100vh - 28px); overflow: auto }
#decision .notice { margin: 10px 0; font-size: 13px }
#decision .actions { margin: 12px 0 }
#decision .primary { flex: 1 }
.risk { margin-bottom: 8px; padding: 1px 0 1px 10px; border-left: 3px solid var(--tone); font-size: 12.5px }
.risk b { color: var(--tone); font-size: 13px; font-weight: 600 }
.risk li + li { margin-top: 2px }

.login { max-width: 380px; margin: 16vh auto 0 }
.login section { display: grid; gap: 10px; padding: 26px }
.login button { width: 100% }

@media screen and (max-width: 860px) {
  .review { grid-template-columns: minmax(0, 1fr) }
  #decision { position: static; max-height: none }
  .list.loops > li { grid-template-columns: 5.5em minmax(0, 1fr) auto }
  .list.loops .plot { grid-area: 2 / 1 / 3 / 4; margin-top: 6px }
  .keys { display: none }
}
@media screen and (max-width: 560px) {
  .top { flex-wrap: wrap; margin-bottom: 16px; padding-top: 8px }
  .top nav { order: 1; flex: 100%; justify-content: space-between; gap: 0 }
  .top nav a { padding: 10px 6px }
  .title .actions { margin-left: 0 }
  .totals.four { grid-template-columns: 1fr 1fr }
  .review dl { grid-template-columns: 1fr }
  .list:not(.loops) > li { grid-template-columns: minmax(0, 1fr) auto }
  .list:not(.loops) > li > :is(.tag, .tags) { grid-area: 2 / 1 }
  .hits { grid-column: 1 / 3 }
  .list small { white-space: normal }
  .self { flex: 1; justify-content: end; gap: 12px }
  .grid.wide, .grid.wide tbody { display: block }
  .grid.wide thead { display: none }
  .grid.wide tr { display: grid; grid-template-columns: repeat(3, 1fr); gap: 6px 10px; padding: 10px 14px }
  .filters > input { flex-basis: 100% }
  .filters select { flex: 1 1 0; padding: 6px }
  section > header { flex-wrap: wrap; gap: 0 12px }
  .grid.wide tbody tr > :is(td, th):nth-child(n) { padding: 0; text-align: left }
  .grid.wide tbody th { grid-column: 1 / 4 }
  .grid.wide td::before { content: attr(data-label); display: block; color: var(--soft); font-size: 11.5px }
  .grid.wide .bar { display: none }
  .grid tbody th { min-width: 0 }
  .list:not(.loops) .figure { grid-area: 1 / 2 / 3 }
  .list a.main ~ code { display: none }
  input, select, textarea, label > :not(small) { font-size: 16px }
  button { padding: 9px 14px }
}
@media screen and (max-width: 480px) {
  .list, .scroll { margin: 0 -14px -14px }
  section > .list:first-child { margin-top: -15px }
  .list > li { padding: 9px 14px }
  .grid tr > :first-child { padding-left: 14px }
}
`;
