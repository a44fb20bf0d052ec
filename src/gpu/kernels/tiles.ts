/** How a factor of a tiled product reaches workgroup memory. Each of its loaders brings 16 values at every step. */
import { times } from '../../core/numbers.js';
import { FLOAT16 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { valuesAs } from '../../kernels/codecs/convert.js';
import { decode } from '../../kernels/codecs/decode.js';
import type { View } from '../../kernels/view.js';
import { readWords } from '../wgsl/memory.js';
import type { Shader } from '../wgsl/shader.js';
import { Walk, type Point } from '../wgsl/walk.js';
import { PIECE, pieceAt, type Rows } from './packed-rows.js';

/** How much of the summed axis a step takes. */
export const STEP = PIECE;

export interface Tile {
  /** The bits of a loader's values, for the step at a depth. */
  load(depth: string): string[];
  store(values: readonly string[]): void;
  /** The vector of four neighbouring rows at a depth within the step. */
  read(depth: number, quad: string): string;
}

/** A tile has as many loaders as rows. */
export interface TilePlace {
  readonly name: string;
  readonly rows: number;
  readonly type: 'f32' | 'u32';
  readonly loader: string;
  readonly firstRow: string;
  readonly batch: Point;
}

export type Factor = (shader: Shader, place: TilePlace) => Tile;

/** A `[..., rows, depth]` view. A loader takes four rows by four depths, so that it can store whole vectors. */
export function plainFactor(view: View, sum: Format): Factor {
  return (shader, { name, rows, type, loader, firstRow, batch }) => {
    const shape = [...times(batch.length + 2 - view.shape.length, () => 1), ...view.shape];
    const walk = Walk.over(shader, shape);
    const [rowLine, depthLine, quads] = [batch.length, batch.length + 1, rows / 4];
    const alongDepth = walk.stridesOf(view)[rowLine] !== 1;
    const [quad, level] = alongDepth
      ? [`${loader} / 4u`, `${loader} % 4u`]
      : [`${loader} % ${quads}u`, `${loader} / ${quads}u`];
    const halves = view.format === FLOAT16 && shader.abilities.halves;
    if (halves) shader.enable('f16');
    shader.declare(`var<workgroup> ${name}: array<vec4<${type}>, ${STEP * quads}>;`);
    const widen = shader.define(['code'], (b) => [valuesAs(b, decode(b, view.format, b.input('code')), sum)]);

    const readFour = (point: Point, line: number): string[] => {
      if (view.format !== FLOAT16 || !walk.hasRuns(view, 4, line))
        return walk.read(view, point, 4, line).map((code) => `${widen}(${code})[0]`);
      return readWords(shader, view, walk.address(view, point), 4).flatMap((word) => {
        const pair = shader.let(halves ? `vec2f(bitcast<vec2h>(${word}))` : `unpack2x16float(${word})`);
        return [`bitcast<u32>(${pair}.x)`, `bitcast<u32>(${pair}.y)`];
      });
    };
    const end = shape[depthLine] % STEP === 0 ? undefined : shader.uniform(shape[depthLine]);
    // Quads change places from one level to the next, so that loaders store to different banks.
    return {
      load(start) {
        const [row, depth] = [shader.let(`${firstRow} + ${quad} * 4u`), shader.let(`${start} + ${level} * 4u`)];
        const runs = times(4, (at) =>
          alongDepth
            ? readFour([...batch, `${row} + ${at}u`, depth], depthLine)
            : readFour([...batch, row, `${depth} + ${at}u`], rowLine),
        );
        return times(16, (at) => {
          const [down, across] = [Math.floor(at / 4), at % 4];
          const value = alongDepth ? runs[across][down] : runs[down][across];
          return end ? `select(0u, ${value}, ${depth} + ${down}u < ${end})` : value;
        });
      },
      store: (values) =>
        times(4, (down) => {
          const vector = `bitcast<vec4<${type}>>(vec4u(${values.slice(4 * down, 4 * down + 4).join(', ')}))`;
          shader.line(`${name}[(${level} * 4u + ${down}u) * ${quads}u + ((${quad}) ^ (${level} * 2u))] = ${vector};`);
        }),
      read: (depth, own) => `${name}[${depth * quads}u + ((${own}) ^ ${2 * Math.floor(depth / 4)}u)]`,
    };
  };
}

/** A loader decodes a piece of one row. */
export function packedFactor(matrix: Rows): Factor {
  return (shader, { name, rows, type, loader, firstRow }) => {
    shader.declare(`var<workgroup> ${name}: array<${type}, ${STEP * rows}>;`);
    return {
      load: (depth) => pieceAt(shader, matrix, shader.let(`${firstRow} + ${loader}`), depth),
      store: (values) =>
        values.forEach((value, depth) =>
          shader.line(`${name}[${depth * rows}u + ${loader}] = bitcast<${type}>(${value});`),
        ),
      read: (depth, quad) => `vec4(${times(4, (at) => `${name}[${depth * rows + at}u + (${quad}) * 4u]`).join(', ')})`,
    };
  };
}
