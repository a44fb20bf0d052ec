/** Terms with reductions. A team of threads passes over a row once for each reduction that waits on another. */
import { product, times } from '../../core/numbers.js';
import { valueType } from '../../kernels/codecs/lanes.js';
import { arrange, type Fused, type Output } from '../../kernels/fused/job.js';
import { accumulate, passesOf } from '../../kernels/fused/passes.js';
import { combine, identityOf } from '../../kernels/fused/reducers.js';
import { termsUnder, type ReduceTerm, type Term } from '../../kernels/fused/terms.js';
import type { View } from '../../kernels/view.js';
import { reduceLongRows } from '../../ops/long-rows.js';
import type { ShaderPlan } from '../plan.js';
import { ShaderLanes } from '../wgsl/lanes.js';
import { writeRun } from '../wgsl/memory.js';
import { hex } from '../wgsl/operations.js';
import type { Shader } from '../wgsl/shader.js';
import { mergeAcross, teamSize, type Team } from '../wgsl/teams.js';
import { defineTerms, leavesOf } from '../wgsl/terms.js';
import { Lines, Walk, type Point } from '../wgsl/walk.js';
import { byElement, runLength, write } from './elementwise.js';

/** A thread adds up no more than so many terms, which keeps long sums accurate. */
const LONGEST_SHARE = 512;
/** With fewer workgroups than this, rows are cut sooner, to give the device more. */
const ENOUGH_GROUPS = 128;
/** Across rows, so many neighbours read memory together. */
const NEIGHBOURS = 32;

interface Layout extends ReturnType<typeof arrange> {
  readonly rows: number;
  readonly rowLength: number;
  readonly inputs: readonly View[];
}

function layoutOf(fused: Fused): Layout {
  const inputs = termsUnder(fused.outputs.map(({ term }) => term)).flatMap((term) =>
    term.kind === 'input' ? term.view : [],
  );
  const arranged = arrange(fused, [...inputs, ...fused.outputs.map(({ view }) => view)], true);
  const sizes = arranged.lines.map(({ size }) => size);
  const [rows, rowLength] = [sizes.slice(0, arranged.keptRank), sizes.slice(arranged.keptRank)].map(product);
  return { ...arranged, rows, rowLength, inputs };
}

const largestTeam = ({ alongRows, rows }: Layout, threads: number): number =>
  alongRows ? threads : threads / teamSize(rows, NEIGHBOURS);

function mergeTotals(shader: Shader, team: Team, reductions: readonly ReduceTerm[], totals: readonly string[]): void {
  const merges = reductions.map(({ name, format }) =>
    shader.define(['own', 'other'], (b) => [
      combine(b, name, format, b.input('own', valueType(format)), b.input('other', valueType(format))),
    ]),
  );
  mergeAcross(shader, team, totals, (own, other) => merges.map((merge, at) => `${merge}(${own[at]}, ${other[at]})[0]`));
}

function build(
  shader: Shader,
  { shape, outputs }: Fused,
  layout: Layout,
  run: number,
  perRow: (output: Output) => boolean,
): number {
  const { lines, keptRank, alongRows, rows, rowLength } = layout;
  const walk = new Walk(shader, shape.length, lines);
  const size = teamSize(rowLength / run / 4, largestTeam(layout, shader.threads));
  const teams = shader.threads / size;
  const [member, own] = alongRows
    ? [`thread % ${size}u`, `thread / ${size}u`]
    : [`thread / ${teams}u`, `thread % ${teams}u`];
  const [row, rowCount] = [shader.let(`group * ${teams}u + ${own}`), shader.uniform(rows)];
  const live = shader.let(`${row} < ${rowCount}`);
  const kept = walk.unravel(shader.let(`min(${row}, ${rowCount} - 1u)`), 0, keptRank);

  const totals = new Map<Term, string>();
  /** The leaves' bits at each element of a run. */
  const leavesAt = (point: Point, count: number): ((roots: readonly Term[], at: number) => string[]) => {
    const runs = new Map<Term, string[]>();
    return (roots, at) =>
      leavesOf(roots).map((leaf) => {
        if (leaf.kind !== 'input') return totals.get(leaf)!;
        if (!runs.has(leaf)) runs.set(leaf, walk.read(leaf.view, point, count));
        return runs.get(leaf)![at];
      });
  };
  const store = ({ term, view }: Output, point: Point, count: number, condition: string): void =>
    shader.block(`if (${condition})`, () => {
      const [call, leaves] = [defineTerms(shader, [term]), leavesAt(point, count)];
      writeRun(
        shader,
        view,
        walk.address(view, point),
        times(count, (at) => call(leaves([term], at))[0]),
      );
    });

  const terms = termsUnder(outputs.map(({ term }) => term));
  for (const { reductions, outputs: written, condition } of passesOf({
    terms,
    outputs: outputs.filter((each) => !perRow(each)),
  })) {
    const identities = reductions.map((term) => identityOf(new ShaderLanes(), term));
    const sums = identities.map((identity) => shader.let(hex(Number(identity.bits)), 'var'));
    const holds = condition && defineTerms(shader, [condition])(leavesAt(kept, 1)([condition], 0))[0];
    const length = holds
      ? shader.let(`select(${shader.uniform(rowLength)}, 0u, ${holds} == 0u)`)
      : shader.uniform(rowLength);
    shader.loop(`${member} * ${run}u`, length, `${size * run}u`, (position) => {
      const point = [...kept, ...walk.unravel(position, keptRank)];
      for (const output of written) store(output, point, run, live);
      if (reductions.length === 0) return;
      const [roots, leaves] = [reductions.map(({ args }) => args[0]), leavesAt(point, run)];
      const add = defineTerms(shader, roots, sums.length, (b, known) =>
        reductions.map((term, at) => accumulate(b, term, b.input(`other${at}`, valueType(term.format)), known)),
      );
      for (let at = 0; at < run; at++)
        add([...leaves(roots, at), ...sums]).forEach((sum, which) => shader.line(`${sums[which]} = ${sum};`));
    });
    if (reductions.length > 0) mergeTotals(shader, { size, spacing: alongRows ? 1 : teams }, reductions, sums);
    reductions.forEach((term, at) => totals.set(term, sums[at]));
  }
  for (const output of outputs.filter(perRow)) store(output, kept, 1, `${live} && ${member} == 0u`);
  return Math.ceil(rows / teams);
}

function reduceRows(plan: ShaderPlan, fused: Fused, layout: Layout): void {
  const { shape, outputs } = fused;
  const { lines, alongRows, inputs } = layout;
  const perRow = ({ view }: Output): boolean => product(view.shape) < product(shape);
  const whole = outputs.filter((output) => !perRow(output)).map(({ view }) => view);
  const streamed = inputs.filter((view) => !view.counts && product(view.shape) > 1);
  const wanted = runLength(
    streamed.map(({ format }) => format),
    whole.map(({ format }) => format),
  );
  const space = new Lines(shape.length, lines);
  const inRuns = alongRows && lines.at(-1)!.size % wanted === 0 && whole.every((view) => space.hasRuns(view, wanted));

  const narrow = outputs.findIndex((output) => output.view.format.storageBits < 32 && (perRow(output) || !inRuns));
  if (narrow < 0)
    return plan.dispatch('reduction', (shader) => build(shader, fused, layout, inRuns ? wanted : 1, perRow));
  const { term, view } = outputs[narrow];
  byElement(plan, view, (words) => runFused(plan, { ...fused, outputs: outputs.with(narrow, { term, view: words }) }));
}

export function runFused(plan: ShaderPlan, fused: Fused): void {
  if (!fused.axes) return fused.outputs.forEach(({ term, view }) => write(plan, view, term));
  const layout = layoutOf(fused);
  const { threads } = plan.abilities;
  const team = largestTeam(layout, threads);
  const longest = team * ((layout.rows * team) / threads < ENOUGH_GROUPS ? LONGEST_SHARE / 8 : LONGEST_SHARE);
  if (layout.rowLength <= longest) return reduceRows(plan, fused, layout);
  reduceLongRows({ temporary: (spec) => plan.temporary(spec), run: (part) => runFused(plan, part) }, fused, longest);
}
