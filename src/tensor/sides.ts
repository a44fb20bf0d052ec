/** Checks the scales and zero points that users give, and lays them out as a quantised tensor keeps them. */
import { checkChoice, checkInteger, invalidArgument } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { times } from '../core/numbers.js';
import { findFormat, FLOAT32, FLOAT64, INT32 } from '../formats/dtypes.js';
import { holds, type Format, type IntegerFormat } from '../formats/format.js';
import { SCALE_DTYPES, zeroPointFormat } from '../formats/schemes.js';
import { isTracing, withInterpreter } from '../ops/apply.js';
import { required, type Refusal } from '../ops/checks.js';
import { eager } from '../ops/eager.js';
import type { Spec } from '../ops/shapes.js';
import { checkBroadcastsTo, sameShape } from '../ops/shapes.js';
import { arange, tensor } from './creation.js';
import { as } from './reductions.js';
import { valueIn, valueOf, wrap, type Tensor } from './tensor.js';

/** The size of a block along each axis. The last is absent where a row is one block. */
export interface Blocks {
  readonly rows: readonly number[];
  readonly blockSize?: number;
}

export function readBlocks(operation: string, asked: unknown, shape: readonly number[], scales?: unknown): Blocks {
  const check = (size: unknown): number => checkInteger(operation, 'blockSize', size, 1);
  if (Array.isArray(asked)) {
    if (asked.length !== shape.length)
      throw invalidArgument(operation, 'blockSize', `one size, or one for each of ${shape.length} axes`, asked);
    return { rows: times(shape.length - 1, (axis) => check(asked[axis])), blockSize: check(asked.at(-1)) };
  }
  const given = valueIn(scales)?.shape;
  const perColumn = given?.length === shape.length && given.at(-1) !== 1 && given.at(-1) === shape.at(-1);
  return {
    rows: shape.slice(1).map(() => 1),
    blockSize: asked !== undefined ? check(asked) : perColumn ? 1 : undefined,
  };
}

/** The block that each index of an axis is in. */
export function blockIndices(length: number, blockSize: number): Tensor {
  const count = Math.ceil(length / blockSize);
  const blocks = arange(count, { dtype: count <= INT32.max ? 'int32' : 'int64' }).reshape([count, 1]);
  const repeated = blocks.broadcastTo([count, Math.min(blockSize, length)]);
  return repeated.reshape([repeated.size]).slice(0, length);
}

function readGiven(operation: string, name: string, given: unknown): Tensor {
  if (typeof given === 'number') return tensor(given, { dtype: 'float64' });
  if (!valueIn(given)) throw invalidArgument(operation, name, 'a number or a Tensor', given);
  return given as Tensor;
}

/** Gives scales or zero points the shape that `Parts` wants. */
function laidOut(operation: string, name: string, given: Tensor, shape: readonly number[], blocks: Blocks): Tensor {
  const rows = shape.slice(0, -1);
  const counts = shape.map((size, axis) => {
    const block = blocks.rows[axis] ?? blocks.blockSize;
    return block === undefined ? 1 : Math.ceil(size / block);
  });
  const perRow = blocks.blockSize === undefined && rows.length > 0 && sameShape(given.shape, rows);
  let side = perRow ? given.reshape([...rows, 1]) : given;
  checkBroadcastsTo(operation, name, side.shape, counts);
  const shared =
    side.shape.slice(0, -1).every((size) => size === 1) && !(rows.length > 0 && sameShape(side.shape, counts));
  if (shared) return side.reshape([side.size]).broadcastTo(counts.slice(-1)).contiguous();
  side = side.broadcastTo(counts);
  blocks.rows.forEach((block, axis) => {
    if (block > 1) side = side.take(blockIndices(rows[axis], block), { axis });
  });
  return side.contiguous();
}

export function readScales(
  operation: string,
  name: string,
  given: unknown,
  shape: readonly number[],
  blocks: Blocks,
  format: Format = FLOAT32,
): Tensor {
  if (typeof given === 'number' && isTracing())
    return withInterpreter(eager, () => readScales(operation, name, given, shape, blocks, format));
  const scales = readGiven(operation, name, given);
  const own = valueOf(operation, name, scales).format;
  // Integers are more likely to be a narrow scale's bits than its values.
  const isWide = format.bits > 8;
  if (isWide ? own.kind !== 'float' : own !== format) {
    const wanted = isWide ? 'floating' : `${format.name}, to which bitcast() turns bytes`;
    throw new DemitensorError('INVALID_DTYPE', `${operation}: ${name} must be ${wanted}, not ${own.name}`);
  }
  return laidOut(operation, name, as(scales, format), shape, blocks);
}

export function readScaleFormat(operation: string, scaleDtype: unknown = FLOAT32.name): Format {
  return findFormat(checkChoice(operation, 'scaleDtype', scaleDtype, SCALE_DTYPES))!;
}

export function readZeroPoints(
  operation: string,
  name: string,
  given: unknown,
  codes: Format,
  shape: readonly number[],
  blocks: Blocks,
): Tensor {
  if (codes.kind === 'float') throw invalidArgument(operation, name, `absent for ${codes.name} codes`, given);
  if (typeof given === 'number' && isTracing())
    return withInterpreter(eager, () => readZeroPoints(operation, name, given, codes, shape, blocks));
  let points = readGiven(operation, name, given);
  const own = valueOf(operation, name, points).format;
  if (own.kind === 'float' || !holds(codes, own)) points = checkZeroPoints(operation, name, points, codes);
  return laidOut(operation, name, as(points, zeroPointFormat(codes)), shape, blocks);
}

function checkZeroPoints(operation: string, name: string, points: Tensor, { min, max }: IntegerFormat): Tensor {
  const wide = as(points, valueOf(operation, name, points).format.bits === 64 ? FLOAT64 : FLOAT32);
  return checkEach(operation, name, `whole numbers from ${min} to ${max}`, wide, wide.round().clamp(min, max).eq(wide));
}

/** Gives the values. In a trace they are checked when it runs. */
export function checkEach(operation: string, name: string, accepted: string, values: Tensor, good: Tensor): Tensor {
  const explain = (all: Spec, passed: Spec): DemitensorError =>
    invalidArgument(operation, name, accepted, wrap(all).reshape([-1]).take(wrap(passed).argmin()).item());
  return passing(values, good, {
    code: 'INVALID_ARGUMENT',
    message: `${operation}: ${name} must be ${accepted}`,
    explain,
  });
}

/** Gives the values if all of `good` is true. In a trace that is checked when it runs. */
export function passing(
  values: Tensor,
  good: Tensor,
  refusal: Refusal & { explain(values: Spec, good: Spec): Error },
): Tensor {
  const specs = [valueOf('check', 'the values', values), valueOf('check', 'the test', good)] as const;
  if (isTracing()) return wrap(required(...specs, refusal));
  if (good.all().item()) return values;
  throw refusal.explain(...specs);
}
