import { Markup } from './markup.js';

/** For the page and both plots. */
export const STYLE = new Markup(`
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2128; --faint: #59636e; --rule: #dde1e6; --wash: #f4f6f8; --tint: #e4effb; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #14171c; --ink: #e3e7ec; --faint: #9aa4b0; --rule: #30363e; --wash: #1e232a; --tint: #1b2f45; }
}
body { max-width: 73rem; margin: 2rem auto; padding: 0 1rem; font: 15px/1.5 system-ui, sans-serif; }
body, .ranges { background: var(--paper); color: var(--ink); }
h1 { margin: 0; font-size: 1.5rem; }
h2 { margin: 2.2rem 0 0; font-size: 1.15rem; }
h1, p, li, .row span { overflow-wrap: anywhere; }
p, ul { margin: 0.4rem 0 0.8rem; }
p, ul, small { color: var(--faint); }
.picks { padding: 0; list-style: none; color: var(--ink); }
.formula { white-space: nowrap; }
.scroll { overflow-x: auto; }
table { margin-top: 0.6rem; border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.5rem; border-bottom: 1px solid var(--rule); text-align: left; white-space: nowrap; }
td:last-child:not(.figure) { min-width: 16rem; white-space: normal; overflow-wrap: anywhere; }
.marked { background: var(--tint); }
.figure { text-align: right; }
svg { display: block; width: 100%; }
text { fill: var(--faint); font-size: 12px; dominant-baseline: central; }
.errors { min-width: 44rem; }
.label { fill: var(--ink); font-family: ui-monospace, monospace; }
.grid { stroke: var(--rule); }
.leader, .now, .ticks line { stroke: var(--faint); }
.now { stroke-dasharray: 4 4; }
.best, .beaten { fill: #2b7fd4; stroke: #2b7fd4; stroke-width: 1.5; }
.beaten { fill: var(--paper); }
.ranges { position: sticky; top: 0; padding-top: 0.4rem; border-bottom: 1px solid var(--faint); }
.row { display: grid; grid-template-columns: 36% 1fr; align-items: center; font-size: 13px; line-height: 1.25; }
.row span { padding-right: 0.8rem; }
.row b { color: var(--ink); }
.row svg { height: 22px; }
.row .bars { height: 28px; align-self: end; fill: var(--faint); }
.row .ticks { overflow: visible; }
@media (max-width: 40rem) { .ticks text:nth-of-type(even), .ranges small { display: none; } }
.range { fill: currentColor; }
.subnormal { opacity: 0.4; }
.guide { stroke: currentColor; vector-effect: non-scaling-stroke; }
details { border-bottom: 1px solid var(--rule); }
details > :not(summary) { margin: 0.5rem 1rem; }
summary { cursor: pointer; }
summary:hover, details[open] { background: var(--wash); }
.colour0 { color: #1f68b8; } .colour1 { color: #0f7555; } .colour2 { color: #ad4c11; }
.colour3 { color: #a1438f; } .colour4 { color: #806406; } .colour5 { color: #6353cf; }
@media (prefers-color-scheme: dark) {
  .colour0 { color: #5ba3ec; } .colour1 { color: #3dbd92; } .colour2 { color: #ee8a4a; }
  .colour3 { color: #d783c6; } .colour4 { color: #cfa92a; } .colour5 { color: #a094f0; }
}
`);
