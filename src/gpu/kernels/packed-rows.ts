/** Decodes rows of packed codes inside a shader, from their layout's record, a piece at a time. */
import { greatestCommonDivisor, times } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import { rowBytesOf } from '../../formats/schemes.js';
import type { Value } from '../../ir/nodes.js';
import { valuesAs } from '../../kernels/codecs/convert.js';
import { decode } from '../../kernels/codecs/decode.js';
import { FieldReader } from '../../kernels/quantize/fields.js';
import { runSizeOf, scaledValue, scalingOf, type PackedMatrix } from '../../kernels/quantize/reader.js';
import type { View } from '../../kernels/view.js';
import { hex } from '../wgsl/operations.js';
import type { Shader } from '../wgsl/shader.js';
import { Walk } from '../wgsl/walk.js';

/** No layout has smaller groups. */
export const PIECE = 16;

/** A row is read in runs, each of which starts a block. */
export interface Rows {
  readonly count: number;
  readonly columns: number;
  readonly runSize: number;
  /** Gives the way to read the bits of a run's values, by a piece's number: a constant, or else WGSL. Past the end they are 0. */
  open(shader: Shader, row: string, run: string): (piece: number | string) => string[];
}

/** The words of a run. Each is loaded where it is first asked for, and as part of a vector if alignment allows. */
function runWords(
  shader: Shader,
  bytes: View,
  row: string,
  run: string,
  runBytes: number,
): () => (index: number) => string {
  const [pitch] = bytes.shape[0] > 1 ? bytes.strides : [0];
  const alignment = [bytes.offset, Math.abs(pitch), runBytes].reduce(greatestCommonDivisor, 16);
  const width = Math.max(alignment / 4, 1);
  const start = shader.let(
    `${shader.uniform(bytes.offset)} + ${row} * ${shader.uniform(pitch)} + ${run} * ${runBytes}u`,
  );
  const [first, shift] = [shader.let(`${start} / ${4 * width}u`), shader.let(`${start} % 4u * 8u`)];
  return () => {
    const loaded: string[] = [];
    const load = (at: number): string =>
      (loaded[at] ??= shader.let(shader.element(bytes.storage, `${first} + ${at}u`, width)));
    if (alignment < 4)
      return (index) => `(${load(index)} >> ${shift}) | ((${load(index + 1)} << 1u) << (31u - ${shift}))`;
    return (index) => (width === 1 ? load(index) : `${load(Math.floor(index / width))}[${index % width}]`);
  };
}

/** A piece's codes as float32, and then any scale and min of its own. All that arithmetic is exact. */
function unpack(shader: Shader, { layout }: PackedMatrix, word: (index: number) => string, piece: number): string {
  const [block, first] = [Math.floor((piece * PIECE) / layout.size), (piece * PIECE) % layout.size];
  const [parameters, args]: string[][] = [[], []];
  const name = shader.define(parameters, (b) => {
    const given = (index: number): Value => (
      args.push(word(index)),
      parameters.push(`word${index}`),
      b.input(`word${index}`)
    );
    const reader = new FieldReader(b, given, 8 * block * layout.bytes);
    const factors = [layout.scale, layout.min].flatMap((of) =>
      of ? reader.product(of(Math.floor(first / layout.group))) : [],
    );
    return [...times(PIECE, (at) => reader.value(layout.code(first + at))), ...factors];
  });
  return `${name}(${args.join(', ')})`;
}

/** With `exact`, values have the CPU's bits, at the cost of integer code. */
export function packedRows(matrix: PackedMatrix, exact = false): Rows {
  const { layout, bytes, columns, sides, blockSize } = matrix;
  const runSize = runSizeOf(matrix);
  const own = (['scale', 'min'] as const).filter((name) => layout[name]);
  const open: Rows['open'] = (shader, row, run) => {
    const newWords = runWords(shader, bytes, row, run, rowBytesOf(matrix, runSize));
    const word = newWords();
    const scale = shader.define(['code', ...own, ...sides.map(({ side }) => side)], (b) => {
      const [code, factor, min] = (['code', 'scale', 'min'] as const).map((name) =>
        name === 'code' || layout[name] ? b.input(name, 'f32') : undefined,
      );
      const apart = sides.map(({ side, view }) => [side, valuesAs(b, decode(b, view.format, b.input(side)), FLOAT32)]);
      const value = (): Value => scaledValue(b, code!, scalingOf(b, factor, min, Object.fromEntries(apart)));
      return [exact ? b.exactly(value) : value()];
    });
    const sidesAt = (column: string): string[] => {
      const point = [row, blockSize && shader.let(`${column} / ${shader.uniform(blockSize)}`)].map(
        (index) => index || undefined,
      );
      return sides.map(({ view }) => Walk.over(shader, view.shape).read(view, point)[0]);
    };

    return (piece) => {
      let unpacked: string;
      if (typeof piece === 'number') {
        unpacked = shader.let(unpack(shader, matrix, word, piece));
      } else {
        unpacked = shader.let(`array<u32, ${PIECE + own.length}>()`, 'var');
        shader.block(`switch (${piece})`, () =>
          times(runSize / PIECE, (each) =>
            shader.block(each === 0 ? 'default' : `case ${each}u`, () =>
              shader.line(`${unpacked} = ${unpack(shader, matrix, newWords(), each)};`),
            ),
          ),
        );
      }
      const first = shader.let(`${run} * ${runSize}u + u32(${piece}) * ${PIECE}u`);
      const shared = (blockSize ?? 0) % PIECE === 0 ? sidesAt(first) : undefined;
      const end = columns % runSize === 0 ? undefined : shader.uniform(columns);
      return times(PIECE, (at) => {
        const column = `(${first} + ${at}u)`;
        const numbers = [at, ...own.map((_, which) => PIECE + which)].map((index) => `${unpacked}[${index}]`);
        const value = `${scale}(${[...numbers, ...(shared ?? sidesAt(column))].join(', ')})[0]`;
        return shader.let(end ? `select(0u, ${value}, ${column} < ${end})` : value);
      });
    };
  };
  return { count: bytes.shape[0], columns, runSize, open };
}

/** `[rows, bytes]` as rows of words, where `lastByte` has the bits of a row's last byte that count. */
export function bitRows(bytes: View, lastByte: number): Rows {
  const [count, length] = bytes.shape;
  const columns = Math.ceil(length / 4);
  const shift = 8 * ((length + 3) % 4);
  const open: Rows['open'] = (shader, row, run) => () => {
    const word = runWords(shader, bytes, row, run, 4 * PIECE)();
    const left = shader.let(`${shader.uniform(columns)} - ${run} * ${PIECE}u`);
    const lastBits = shader.uniform((lastByte << shift) | ((1 << shift) - 1));
    return times(PIECE, (at) =>
      shader.let(
        `(${word(at)}) & select(select(0u, ${lastBits}, ${left} == ${at + 1}u), ${hex(-1)}, ${left} > ${at + 1}u)`,
      ),
    );
  };
  return { count, columns, runSize: PIECE, open };
}

/** The piece at a column, which is a multiple of `PIECE`. */
export function pieceAt(shader: Shader, { runSize, open }: Rows, row: string, column: string): string[] {
  return open(shader, row, shader.let(`${column} / ${runSize}u`))(shader.let(`${column} % ${runSize}u / ${PIECE}u`));
}
