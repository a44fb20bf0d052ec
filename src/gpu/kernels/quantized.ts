/** Quantising, dequantising, and `linear` on packed weights. */
import { product, roundUp, times } from '../../core/numbers.js';
import { FLOAT32, UINT32, UINT8 } from '../../formats/dtypes.js';
import { rowBytesOf } from '../../formats/schemes.js';
import { convert } from '../../kernels/codecs/convert.js';
import { ROUNDED_INPUTS } from '../../kernels/contraction/int8-blocks.js';
import { withViews } from '../../kernels/fused/terms.js';
import { Elements } from '../../kernels/quantize/elements.js';
import type { Encoder } from '../../kernels/quantize/encode.js';
import { FieldWriter } from '../../kernels/quantize/fields.js';
import type { PackedMatrix } from '../../kernels/quantize/reader.js';
import { expanded, reshaped, sliced, type View } from '../../kernels/view.js';
import type { Refusal } from '../../ops/checks.js';
import type { PackedProduct } from '../../ops/device.js';
import type { Coding } from '../../ops/scoring.js';
import type { ShaderPlan } from '../plan.js';
import { isOnDevice, writeRun } from '../wgsl/memory.js';
import { Walk } from '../wgsl/walk.js';
import { copyInto, reshapedOrCopied, withConsecutiveRows } from './elementwise.js';
import { packedRows, PIECE, pieceAt, type Rows } from './packed-rows.js';
import { PRODUCTS } from './pairing.js';
import { paddedRows, score } from './scores.js';

const asMatrix = (plan: ShaderPlan, view: View): View =>
  reshapedOrCopied(plan, view, [product(view.shape.slice(0, -1)), view.shape.at(-1)!]);
const firstColumns = (view: View, count: number): View =>
  sliced(view, { axis: view.shape.length - 1, start: 0, count, step: 1 });

/** A side of rank 1 is shared by all rows. */
export function packedMatrix(plan: ShaderPlan, coding: Coding, [bytes, ...sides]: readonly View[]): PackedMatrix {
  const rows = withConsecutiveRows(
    plan,
    reshapedOrCopied(plan, bytes, [product(bytes.shape.slice(0, -1)), rowBytesOf(coding, coding.columns)]),
  );
  return {
    ...coding,
    bytes: rows,
    sides: sides.map((view, at) => ({ side: coding.sides[at], view: asMatrix(plan, view) })),
  };
}

/** Fills a contiguous output with the rows' values, or with their bits if its format is an integer one. */
export function decodeInto(plan: ShaderPlan, matrix: Rows, output: View): View {
  const { count, columns } = matrix;
  const { format } = output;
  const shape = [count, roundUp(columns, PIECE)];
  const padded = shape[1] === columns ? reshaped(output, shape)! : plan.temporary({ format, shape });
  if (product(shape) === 0) return output;
  plan.dispatch('decode', (shader) => {
    const first = shader.let(`(group * ${shader.threads}u + thread) * ${PIECE}u`);
    shader.line(`if (${first} >= ${shader.uniform(product(shape))}) { return; }`);
    const [row, column] = Walk.over(shader, shape).unravel(first);
    const round = shader.define(['bits'], (b) => [
      format.kind === 'float'
        ? convert(b, { format: FLOAT32, value: b.input('bits', 'f32') }, format).codes
        : b.input('bits'),
    ]);
    writeRun(
      shader,
      padded,
      first,
      pieceAt(shader, matrix, row, column).map((bits) => `${round}(${bits})[0]`),
    );
    return Math.ceil(product(shape) / PIECE / shader.threads);
  });
  if (shape[1] > columns) copyInto(plan, reshaped(output, [count, columns])!, firstColumns(padded, columns));
  return output;
}

/** From `[rows, columns]` values to `[rows, blocks, words]`. A thread fits a block, with the CPU's bits. */
function encoded(
  plan: ShaderPlan,
  encoder: Encoder,
  values: View,
  refusals?: Record<'nonFinite' | 'tooLarge', Refusal>,
  importance?: View,
): View {
  const { size, bytes, fit } = encoder;
  const inPlace = values.format === FLOAT32 && values.shape[1] % size === 0 && isOnDevice(values);
  const whole = inPlace ? values : paddedRows(plan, values, FLOAT32, size);
  const shape = [whole.shape[0], whole.shape[1] / size];
  const [blocks, output] = [
    reshaped(whole, [...shape, size])!,
    plan.temporary({ format: UINT32, shape: [...shape, Math.ceil(bytes / 4)] }),
  ];
  const weights = importance && expanded(reshapedOrCopied(plan, importance, blocks.shape.slice(1)), blocks.shape);
  plan.dispatch(`quantize.${encoder.name}`, (shader) => {
    const block = shader.let(`group * ${shader.threads}u + thread`);
    shader.line(`if (${block} >= ${shader.uniform(product(shape))}) { return; }`);
    const walk = Walk.over(shader, blocks.shape);
    const point = walk.unravel(block, 0, 2);
    const sources = (weights ? [blocks, weights] : [blocks]).map((view, which) => ({
      parameter: `first${which}`,
      first: walk.address(view, point),
      array: shader.buffer(view.storage),
      stride: shader.uniform(view.strides[2]),
    }));
    const name = shader.define(
      sources.map(({ parameter }) => parameter),
      (b) => {
        const [elements, given] = sources.map(({ parameter, array, stride }) => {
          const copy = b.reserve(4 * size);
          times(size, (at) => b.store(b.add(copy, 4 * at), b.input(`${array}[${parameter} + ${at}u * ${stride}]`)));
          return copy;
        });
        const writer = new FieldWriter(b);
        const failed = b.exactly(() => fit(b, elements, writer, given));
        if (failed && refusals) {
          const finite = b.lt(new Elements(b, elements, size).magnitude(), Infinity);
          shader.refuse(b, b.not(finite), refusals.nonFinite);
          shader.refuse(b, failed, refusals.tooLarge);
        }
        return writer.words;
      },
    );
    const [words, count] = [shader.let(`${name}(${sources.map(({ first }) => first).join(', ')})`), output.shape[2]];
    writeRun(
      shader,
      output,
      `${block} * ${count}u`,
      times(count, (at) => `${words}[${at}]`),
    );
    return Math.ceil(product(shape) / shader.threads);
  });
  return output;
}

/** Fills `[rows, bytes]`. Blocks are made in whole words, and then moved together. */
export function encodeInto(
  plan: ShaderPlan,
  encoder: Encoder,
  values: View,
  output: View,
  refusals: Parameters<typeof encoded>[3],
  importance?: View,
): void {
  const {
    shape: [rows, blocks, words],
    storage,
  } = encoded(plan, encoder, values, refusals, importance);
  const padded = {
    format: UINT8,
    shape: [rows, blocks, encoder.bytes],
    strides: [4 * blocks * words, 4 * words, 1],
    offset: 0,
    storage,
  };
  const ragged = output.shape[1] < blocks * encoder.bytes;
  if (ragged)
    copyInto(
      plan,
      output,
      firstColumns(reshapedOrCopied(plan, padded, [rows, blocks * encoder.bytes]), output.shape[1]),
    );
  else copyInto(plan, reshaped(output, padded.shape)!, padded);
}

/** `[inputs, columns]` values, after a trip through int8 if that was asked for. */
export function roundedInputs(plan: ShaderPlan, values: View, int8: boolean): View {
  const [rows, columns] = values.shape;
  if (!int8 || columns === 0) return values;
  const words = encoded(plan, ROUNDED_INPUTS, values);
  return firstColumns(reshaped({ ...words, format: FLOAT32 }, [rows, roundUp(columns, ROUNDED_INPUTS.size)])!, columns);
}

export function multiplyPacked(plan: ShaderPlan, { input, weight, coding, int8, result, output }: PackedProduct): void {
  score(plan, {
    inputs: roundedInputs(plan, asMatrix(plan, input), int8),
    matrix: packedRows(packedMatrix(plan, coding, weight)),
    pairing: PRODUCTS,
    result: withViews([result], (view) => asMatrix(plan, expanded(view, output.shape)))[0],
    output: asMatrix(plan, output),
  });
}
