/** Pairs rows of inputs with packed rows. */
import { clamp, roundUp, times } from '../../core/numbers.js';
import { FLOAT32, INT32 } from '../../formats/dtypes.js';
import { inputTerm, type Term } from '../../kernels/fused/terms.js';
import { permuted, reshaped, sliced, type View } from '../../kernels/view.js';
import { withSums } from '../../ops/product-operands.js';
import type { ShaderPlan } from '../plan.js';
import { constantOf, readWords, writeRun } from '../wgsl/memory.js';
import type { Shader } from '../wgsl/shader.js';
import { mergeAcross, teamSize } from '../wgsl/teams.js';
import { defineTerms, leavesOf } from '../wgsl/terms.js';
import { Walk } from '../wgsl/walk.js';
import { byElement, contiguousCopy, copyInto, write } from './elementwise.js';
import { PIECE, type Rows } from './packed-rows.js';
import type { Pairing } from './pairing.js';
import { MOST_THIN_ROWS } from './products.js';
import { multiplyInTiles } from './tiled.js';
import { packedFactor, plainFactor } from './tiles.js';

export interface Scoring {
  /** `[inputs, columns]` */
  readonly inputs: View;
  readonly matrix: Rows;
  readonly pairing: Pairing;
  /** What to write, as a function of the sums. */
  readonly result: Term;
  /** `[inputs, rows]` */
  readonly output: View;
  /** Int32s of the output's shape: which of the matrix's rows each sum is with, if not all in order. */
  readonly chosen?: View;
}

/** Bounds a streaming shader's code: the terms that one turn of its loop adds. */
const MOST_TERMS = 256;
const WIDEST_TEAM = 32;

export const sumsOf = ({ type }: Pairing): Term => ({ kind: 'sums', format: type === 'f32' ? FLOAT32 : INT32 });

/** `[rows, columns]` values in a 32-bit format, whose rows go on with zeros to a multiple. */
export function paddedRows(plan: ShaderPlan, values: View, format: View['format'], multiple: number): View {
  const [rows, columns] = values.shape;
  const padded = plan.temporary({ format, shape: [rows, roundUp(columns, multiple)] });
  const part = (start: number, end: number): View => sliced(padded, { axis: 1, start, count: end - start, step: 1 });
  copyInto(plan, part(0, columns), values);
  copyInto(plan, part(columns, padded.shape[1]), constantOf(0, format));
  return padded;
}

/** `[inputs, quads of a run, runs, 4]`, so that threads with neighbouring runs read neighbouring memory. */
function byRuns(plan: ShaderPlan, { inputs, matrix: { runSize }, pairing }: Scoring): View {
  const { format } = sumsOf(pairing);
  const whole = inputs.shape[1] % runSize === 0 ? inputs : paddedRows(plan, inputs, format, runSize);
  const [count, columns] = whole.shape;
  return contiguousCopy(
    plan,
    permuted(reshaped(whole, [count, columns / runSize, runSize / 4, 4])!, [0, 2, 1, 3]),
    format,
  );
}

/** A team of threads takes a few rows against a few inputs, and its threads take runs in turn. */
function stream(shader: Shader, { matrix, pairing, result, output, chosen }: Scoring, inputs: View): number {
  const [[inputCount, rowCount], [, , runs], { runSize }] = [output.shape, inputs.shape, matrix];
  const someInputs = chosen ? 1 : Math.min(inputCount, MOST_THIN_ROWS);
  const someRows = clamp(Math.floor(MOST_TERMS / runSize / someInputs), 1, 4);
  const size = teamSize(runs, WIDEST_TEAM);
  const grid = [Math.ceil(rowCount / someRows / (shader.threads / size)), Math.ceil(inputCount / someInputs)];
  const [rowGroup, inputGroup] = Walk.over(shader, grid).unravel('group');
  const ends = output.shape.map((length) => shader.uniform(length));
  const firsts = [
    shader.let(`${inputGroup} * ${someInputs}u`),
    shader.let(`(${rowGroup} * ${shader.threads / size}u + thread / ${size}u) * ${someRows}u`),
  ];
  const [ownInputs, ownRows] = [someInputs, someRows].map((count, axis) =>
    times(count, (at) => shader.let(`min(${firsts[axis]} + ${at}u, ${ends[axis]} - 1u)`)),
  );
  const [walk, inputWalk] = [Walk.over(shader, output.shape), Walk.over(shader, inputs.shape)];
  const rows = ownRows.map((row) => (chosen ? walk.read(chosen, [ownInputs[0], row])[0] : row));
  const sums = ownInputs.map(() => rows.map(() => shader.let('0u', 'var')));
  const typed = (bits: string): string => `bitcast<${pairing.type}>(${bits})`;

  shader.loop(`thread % ${size}u`, shader.uniform(runs), `${size}u`, (run) => {
    const readers = rows.map((row) => matrix.open(shader, row, run));
    const starts = ownInputs.map((input) => inputWalk.address(inputs, [input, undefined, run]));
    const pitch = shader.uniform(4 * runs);
    for (let piece = 0; piece < runSize / PIECE; piece++) {
      const given = starts.map((start) =>
        times(PIECE / 4, (quad) =>
          readWords(shader, inputs, `(${start} + ${(piece * PIECE) / 4 + quad}u * ${pitch})`, 4),
        ).flat(),
      );
      readers.forEach((read, row) => {
        const values = read(piece);
        sums.forEach(({ [row]: sum }, input) =>
          values.forEach((value, at) =>
            shader.line(`${sum} = bitcast<u32>(${pairing.add(typed(sum), typed(given[input][at]), typed(value))});`),
          ),
        );
      });
    }
  });
  mergeAcross(shader, { size, spacing: 1 }, sums.flat(), (own, other) =>
    own.map((sum, at) => `bitcast<u32>(${typed(sum)} + ${typed(other[at])})`),
  );

  const [finished, call] = [shader.let(`array(${sums.flat().join(', ')})`, 'var'), defineTerms(shader, [result])];
  shader.loop(`thread % ${size}u`, `${someInputs * someRows}u`, `${size}u`, (at) => {
    const point = [
      shader.let(`${firsts[0]} + ${at} / ${someRows}u`),
      shader.let(`${firsts[1]} + ${at} % ${someRows}u`),
    ];
    shader.block(`if (${point[0]} < ${ends[0]} && ${point[1]} < ${ends[1]})`, () => {
      const args = leavesOf([result]).map((leaf) =>
        leaf.kind === 'input' ? walk.read(leaf.view, point)[0] : `${finished}[${at}]`,
      );
      writeRun(shader, output, walk.address(output, point), call(args));
    });
  });
  return grid[0] * grid[1];
}

export function score(plan: ShaderPlan, scoring: Scoring): void {
  const { inputs, matrix, pairing, result, output, chosen } = scoring;
  const { format: sum } = sumsOf(pairing);
  if (matrix.columns === 0) return void write(plan, output, withSums(result, inputTerm(constantOf(0, sum))));
  if (inputs.shape[0] > 2 * MOST_THIN_ROWS && !chosen) {
    const factors = [plainFactor(inputs, sum), packedFactor(matrix)] as const;
    return multiplyInTiles(plan, { factors, depth: matrix.columns, pairing, sum, result, output });
  }
  const arranged = byRuns(plan, scoring);
  byElement(plan, output, (words) =>
    plan.dispatch('scores', (shader) => stream(shader, { ...scoring, output: words }, arranged)),
  );
}
