/** Works out again, with both sides scaled to about 1, the few scores whose squares float32 could not hold. */
import { times } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import { scaleFor } from '../../kernels/fused/moments.js';
import { LEAST_NORM } from '../../ops/search-scores.js';
import type { ShaderPlan } from '../plan.js';
import { readWords } from '../wgsl/memory.js';
import type { Shader } from '../wgsl/shader.js';
import { Walk } from '../wgsl/walk.js';
import { PIECE } from './packed-rows.js';
import { paddedRows, type Scoring } from './scores.js';

const float = (bits: string): string => `bitcast<f32>(${bits})`;
const bitsOf = (value: string): string => `bitcast<u32>(${value})`;

/** Calls `visit` with the query's value and the row's, in each column. */
type Columns = (visit: (query: string, row: string) => void) => void;

/** The power of two that brings a magnitude near 1. */
function scaleOf(shader: Shader, reach: string): string {
  const call = shader.define(['reach'], (b) => [scaleFor(b, FLOAT32, b.input('reach', 'f32'))]);
  return shader.let(float(`${call}(${bitsOf(reach)})[0]`));
}

function cosine(shader: Shader, columns: Columns): string {
  const [reaches, squares] = times(2, () => times(2, () => shader.let('0f', 'var')));
  const sum = shader.let('0f', 'var');
  columns((...pair) =>
    pair.forEach((value, side) => shader.line(`${reaches[side]} = max(${reaches[side]}, abs(${value}));`)),
  );
  const scales = reaches.map((reach) => scaleOf(shader, reach));
  columns((...pair) => {
    const scaled = pair.map((value, side) => shader.let(`${value} * ${scales[side]}`));
    scaled.forEach((value, side) => shader.line(`${squares[side]} += ${value} * ${value};`));
    shader.line(`${sum} += ${scaled[0]} * ${scaled[1]};`);
  });
  const both = shader.let(squares.join(' * '));
  return `select(${FLOAT32.nanCode}u, ${bitsOf(`${sum} / sqrt(${both})`)}, ${both} > 0f)`;
}

function euclidean(shader: Shader, columns: Columns): string {
  const [reach, squares] = times(2, () => shader.let('0f', 'var'));
  columns((query, row) => shader.line(`${reach} = max(${reach}, abs(${query} - ${row}));`));
  const scale = scaleOf(shader, reach);
  columns((query, row) => {
    const difference = shader.let(`(${query} - ${row}) * ${scale}`);
    shader.line(`${squares} += ${difference} * ${difference};`);
  });
  return bitsOf(`sqrt(${squares}) / ${scale}`);
}

/** Each thread looks at one of the float32 scores in the contiguous `output`, and nearly all then return. */
export function repairScores(
  plan: ShaderPlan,
  metric: 'cosine' | 'euclidean',
  scoring: Pick<Scoring, 'inputs' | 'matrix' | 'output' | 'chosen'>,
): void {
  const { matrix, output, chosen } = scoring;
  if (matrix.columns === 0) return;
  const inputs = paddedRows(plan, scoring.inputs, FLOAT32, matrix.runSize);
  const count = output.shape[0] * output.shape[1];
  plan.dispatch('repairScores', (shader) => {
    const position = shader.let(`group * ${shader.threads}u + thread`);
    shader.line(`if (${position} >= ${shader.uniform(count)}) { return; }`);
    const [walk, inputWalk] = [Walk.over(shader, output.shape), Walk.over(shader, inputs.shape)];
    const point = walk.unravel(position);
    const score = `${shader.buffer(output.storage, 1, 'read_write')}[${position}]`;
    // By its bits, since WGSL need not compare NaN and Inf as IEEE 754 does.
    const size = shader.let(`${score} & 0x7fffffffu`);
    const infinity = `${FLOAT32.maxCode + 1n}u`;
    const isSound =
      metric === 'cosine'
        ? `${size} <= ${infinity}`
        : `${size} >= ${bitsOf(`${LEAST_NORM}f`)} && ${size} != ${infinity}`;
    shader.line(`if (${isSound}) { return; }`);

    const row = chosen ? walk.read(chosen, point)[0] : point[1];
    const columns: Columns = (visit) =>
      shader.loop('0u', shader.uniform(inputs.shape[1] / matrix.runSize), '1u', (run) => {
        const read = matrix.open(shader, row, run);
        const start = shader.let(inputWalk.address(inputs, [point[0], `(${run} * ${matrix.runSize}u)`]));
        for (let piece = 0; piece < matrix.runSize / PIECE; piece++) {
          read(piece).forEach((value, at) => {
            const [query] = readWords(shader, inputs, `(${start} + ${piece * PIECE + at}u)`, 1);
            visit(float(query), float(value));
          });
        }
      });
    shader.line(`${score} = ${{ cosine, euclidean }[metric](shader, columns)};`);
    return Math.ceil(count / shader.threads);
  });
}
