/** Products in tiles. While a workgroup multiplies one step's values, the next step's are on their way to registers. */
import { product, roundUp, times } from '../../core/numbers.js';
import type { Format } from '../../formats/format.js';
import { inputTerm, type Term } from '../../kernels/fused/terms.js';
import type { View } from '../../kernels/view.js';
import { withSums } from '../../ops/product-operands.js';
import type { ShaderPlan } from '../plan.js';
import { writeRun } from '../wgsl/memory.js';
import type { Shader } from '../wgsl/shader.js';
import { defineTerms, leavesOf } from '../wgsl/terms.js';
import { eachAxis, Lines, Walk, type Point } from '../wgsl/walk.js';
import { byElement } from './elementwise.js';
import type { Pairing } from './pairing.js';
import { runFused } from './reduction.js';
import { STEP, type Factor } from './tiles.js';

export interface TiledProduct {
  /** The output's rows, and its columns, each by the depth. */
  readonly factors: readonly [Factor, Factor];
  readonly depth: number;
  readonly pairing: Pairing;
  readonly sum: Format;
  /** What to write, as a function of the sums. */
  readonly result: Term;
  readonly output: View;
}

/** 16 threads with a quad of four each. */
const SPAN = 64;
/** The rows and columns that a workgroup's threads cover at once. A tile has one or two such spans each way. */
const spanSizes = ({ threads }: Shader): number[] => [threads / 4, SPAN];
/** Large tiles, and whole sums, need at least so many workgroups to pay. */
const ENOUGH_GROUPS = 128;
/** Bounds on the depth that one thread sums. The upper one keeps long sums accurate. */
const [SHALLOWEST_PART, DEEPEST_PART] = [256, 1 << 14];

const tileCount = (shape: readonly number[], sides: readonly number[]): number[] => [
  ...shape.slice(0, -2),
  ...sides.map((side, at) => Math.ceil(shape.at(at - 2)! / side)),
];

/** Half the threads load each factor, a row each. */
function sidesOf(shape: readonly number[], threads: number): number[] {
  const large = shape.slice(-2).map((size) => (size > SPAN ? threads / 2 : SPAN));
  return product(tileCount(shape, large)) >= ENOUGH_GROUPS ? large : [SPAN, SPAN];
}

/** Writes the result's terms of `sums`, an array of quads by row and then by span. */
function finish(
  shader: Shader,
  { result, output }: TiledProduct,
  sums: string,
  corner: Point,
  spans: readonly number[],
): void {
  const { shape } = output;
  const walk = Walk.over(shader, shape);
  const [call, leaves] = [defineTerms(shader, [result]), leavesOf([result])];
  const run = shape.at(-1)! % 4 === 0 && walk.hasRuns(output, 4) ? 4 : 1;
  const [rows, columns] = shape.slice(-2).map((size) => shader.uniform(size));
  shader.loop('0u', `${16 * spans[0] * spans[1]}u`, `${run}u`, (element) => {
    const [quad, own] = [shader.let(`${element} / 4u`), shader.let(`${element} / ${4 * spans[1]}u`)];
    const row = shader.let(`${corner.at(-2)} + ${own} / 4u * ${spanSizes(shader)[0]}u + ${own} % 4u`);
    const column = shader.let(`${corner.at(-1)} + ${quad} % ${spans[1]}u * ${SPAN}u + ${element} % 4u`);
    shader.block(`if (${row} < ${rows} && ${column} < ${columns})`, () => {
      const point = [...corner.slice(0, -2), row, column];
      const args = leaves.map((leaf) =>
        leaf.kind === 'input'
          ? walk.read(leaf.view, point, run)
          : times(run, (at) => `bitcast<u32>(${sums}[${quad}][${run > 1 ? at : `${element} % 4u`}])`),
      );
      writeRun(
        shader,
        output,
        walk.address(output, point),
        times(run, (at) => call(args.map((each) => each[at]))[0]),
      );
    });
  });
}

/** With a `part`, the output's first axis counts parts of that depth. */
function build(shader: Shader, operands: TiledProduct, sides: readonly number[], part?: number): number {
  const { factors, depth, pairing, output } = operands;
  const grid = tileCount(output.shape, sides);
  const place = Walk.over(shader, grid).unravel('group');
  const firsts = sides.map((side, at) => shader.let(`${place.at(at - 2)} * ${side}u`));
  const loader = shader.let(`thread % ${shader.threads / 2}u`);
  const batch = place.slice(part ? 1 : 0, -2);
  const tiles = factors.map((factor, at) =>
    factor(shader, { name: `tile${at}`, rows: sides[at], type: pairing.type, loader, firstRow: firsts[at], batch }),
  );
  // Each 32 threads cover four quads by eight, which is the least for them to read.
  const quads = [
    shader.let('thread / 8u % 4u + thread / 64u * 4u'),
    shader.let('thread % 8u + thread / 32u % 2u * 8u'),
  ];
  const spans = sides.map((side, at) => side / spanSizes(shader)[at]);
  const vector = `vec4<${pairing.type}>`;
  const sums = times(4 * spans[0], () => times(spans[1], () => shader.let(`${vector}()`, 'var')));
  const staged = times(STEP, () => shader.let('0u', 'var'));
  const asLoader = (work: (which: number) => void): unknown =>
    times(2, (which) =>
      shader.block(`if (thread - ${(which * shader.threads) / 2}u < ${sides[which]}u)`, () => work(which)),
    );
  const load = (from: string): unknown =>
    asLoader((which) => tiles[which].load(from).forEach((value, at) => shader.line(`${staged[at]} = ${value};`)));

  const start = shader.let(part ? `${place[0]} * ${shader.uniform(part)}` : '0u');
  const end = shader.let(`min(${start} + ${shader.uniform(part ?? depth)}, ${shader.uniform(depth)})`);
  load(start);
  shader.loop(start, end, `${STEP}u`, (from) => {
    asLoader((which) => tiles[which].store(staged));
    shader.line('workgroupBarrier();');
    shader.block(`if (${from} + ${STEP}u < ${end})`, () => load(shader.let(`${from} + ${STEP}u`)));
    for (let level = 0; level < STEP; level++) {
      const [left, right] = tiles.map((tile, which) =>
        times(spans[which], (span) =>
          shader.let(tile.read(level, `${quads[which]} + ${(span * spanSizes(shader)[which]) / 4}u`)),
        ),
      );
      sums.forEach((ofRow, row) => {
        const value = `${vector}(${left[Math.floor(row / 4)]}[${row % 4}])`;
        ofRow.forEach((sum, span) => shader.line(`${sum} = ${pairing.add(sum, value, right[span])};`));
      });
    }
    shader.line('workgroupBarrier();');
  });
  const corner = [...place.slice(0, -2), ...firsts.map((first, at) => shader.let(`${first} + ${quads[at]} * 4u`))];
  finish(shader, operands, shader.let(`array(${sums.flat().join(', ')})`, 'var'), corner, spans);
  return product(grid);
}

export function multiplyInTiles(plan: ShaderPlan, operands: TiledProduct): void {
  const { depth, sum, result, output } = operands;
  const { shape } = output;
  const sides = sidesOf(shape, plan.abilities.threads);
  const wanted = Math.min(
    Math.floor(ENOUGH_GROUPS / product(tileCount(shape, sides))),
    Math.floor(depth / SHALLOWEST_PART),
  );
  const part = roundUp(depth / Math.max(wanted, Math.ceil(depth / DEEPEST_PART)), STEP);
  if (part < depth) {
    const partials = plan.temporary({ format: sum, shape: [Math.ceil(depth / part), ...shape] });
    const own = { ...operands, output: partials, result: { kind: 'sums', format: sum } as const };
    plan.dispatch('product', (shader) => build(shader, own, sides, part));
    const total: Term = { kind: 'reduce', name: 'add', format: sum, args: [inputTerm(partials)] };
    return runFused(plan, {
      shape: partials.shape,
      axes: [0],
      outputs: [{ term: withSums(result, total), view: output }],
    });
  }
  const into = (view: View): void =>
    plan.dispatch('product', (shader) => build(shader, { ...operands, output: view }, sides));
  if (shape.at(-1)! % 4 === 0 && new Lines(shape.length, eachAxis(shape)).hasRuns(output, 4)) into(output);
  else byElement(plan, output, into);
}
