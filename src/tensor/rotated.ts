/** The schemes rq1, rq2 and rq4, whose method `kernels/rotation/codes.ts` explains. */
import { invalidArgument } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { powerOfTwo, product } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import { rowBytesOf, sideFormatsOf, type Scheme } from '../formats/schemes.js';
import { queryEncoder, ROW_NUMBERS, rowDecoder, rowEncoder } from '../kernels/rotation/codes.js';
import { ROUNDS } from '../kernels/rotation/hadamard.js';
import { MOST_MAPPED_COLUMNS, type RowMap } from '../kernels/rotation/row-map.js';
import { exactly, withInterpreter } from '../ops/apply.js';
import { required } from '../ops/checks.js';
import { eager } from '../ops/eager.js';
import { copyInto } from '../ops/execute.js';
import type { KernelOp } from '../ops/op.js';
import { mapRows } from '../ops/row-maps.js';
import type { Spec } from '../ops/shapes.js';
import { composite } from './composite.js';
import { zeros } from './creation.js';
import { refusal, unfitValues, type Rows } from './encoding.js';
import { applyOp, valueIn, wrap } from './handles.js';
import { concat } from './joining.js';
import { partsIn, wrapQuantized, type Parts } from './parts.js';
import type { QuantizedTensor } from './quantized.js';
import { rand } from './random.js';
import { as } from './reductions.js';
import type { QuantizeOptions } from './scaling.js';
import type { Tensor } from './tensor.js';
import { where } from './where.js';

type Rotation = Pick<Parts, 'centre' | 'signs'>;

/** The centre is the mean of at most so many rows. */
const SAMPLE_ROWS = 1024;
/** Sums of so many whole numbers up to this are exact in float32, and so the same in any order. */
const SAMPLE_PEAK = powerOfTwo(24) / SAMPLE_ROWS;
/** A row with smaller numbers cannot come back as Inf. */
const HUGE = powerOfTwo(120);

export const isRotated = (parts: Parts | undefined): boolean => parts?.scheme.family === 'rotated';

/** Every so many rows, from the first, go into the centre. */
export const sampleStep = (rows: number): number => Math.max(Math.ceil(rows / SAMPLE_ROWS), 1);

export function checkRotatedWidth(operation: string, { name }: Scheme, columns: number): void {
  if (columns <= MOST_MAPPED_COLUMNS) return;
  throw new DemitensorError(
    'TOO_LARGE',
    `${operation}: ${name} takes rows of at most ${MOST_MAPPED_COLUMNS} values, not ${columns}`,
  );
}

/** Gives uint32 words. */
function mapped(operation: string, map: RowMap, rows: Tensor, { centre, signs }: Rotation): Tensor {
  if (map.columns === 0) return zeros([rows.shape[0], map.outputWords], { dtype: 'uint32' });
  const inputs = [rows, centre, signs].map((each) => valueIn(each)!);
  return applyOp(mapRows, inputs, { operation, map });
}

/** `[rows, 1]` */
function numberIn(encoded: Tensor, name: (typeof ROW_NUMBERS)[number]): Tensor {
  const start = encoded.shape[1] - ROW_NUMBERS.length + ROW_NUMBERS.indexOf(name);
  return encoded.bitcast('float32').slice(start, start + 1, { axis: 1 });
}

/** A direction of length 1, or zeros. Each row counts alike, however long it is. */
function centreOf({ operation, scheme, values }: Rows, signs: Tensor): Tensor {
  const [rows, columns] = values.shape;
  const none = zeros([columns]);
  if (values.size === 0) return none;
  const sample = values.slice(0, rows, { step: sampleStep(rows) });
  const sums = composite({ operation, inputs: [valueIn(sample)!], settings: ['centre'] }, (given) => {
    const wide = as(given, FLOAT32);
    const shares = wide.div(wide.abs().max({ axis: 1, keepDims: true }));
    // A row that is not finite is refused later, by its number.
    return where(shares.isFinite(), shares, 0).mul(SAMPLE_PEAK).round().sum({ axis: 0, keepDims: true });
  });
  const encoded = mapped(operation, rowEncoder(scheme, columns), sums, { centre: none, signs });
  return sums.div(numberIn(encoded, 'residualNorms').maximum(1)).reshape([columns]);
}

function rotationFor(rows: Rows, { like, seed }: QuantizeOptions): Rotation {
  const [{ operation }, columns] = [rows, rows.values.shape[1]];
  if (like === undefined) {
    const signs = rand([columns], { seed: seed ?? 0 })
      .mul(powerOfTwo(ROUNDS))
      .floor()
      .to('uint8');
    return { centre: centreOf(rows, signs), signs };
  }
  const parts = partsIn(like);
  if (!isRotated(parts) || parts!.columns !== columns)
    throw invalidArgument(operation, 'like', `rq1, rq2 or rq4 codes with rows of ${columns}`, like);
  if (seed !== undefined) throw invalidArgument(operation, 'seed', 'absent, since like gives the rotation', seed);
  return { centre: parts!.centre, signs: parts!.signs };
}

const sizeOf = (projections: Spec, norms: Spec): Tensor => wrap(projections).abs().maximum(wrap(norms));

/** Passes on the projections, once every row is known to be finite and not too large. It also takes their norms and values. */
const checkedRows: KernelOp<Omit<Rows, 'values'>> = {
  kind: 'kernel',
  name: 'quantize',
  infer: ([{ format, shape }]) => ({ format, shape }),
  run([projections, norms, values], output, rows) {
    withInterpreter(eager, () => {
      const fits = sizeOf(projections, norms).lt(HUGE);
      if (!fits.all().item()) throw refusal({ ...rows, values: wrap(values) }, fits.argmin().item() as number);
    });
    copyInto(rows.operation, output, projections);
  },
  expand([projections, norms], rows) {
    const [{ nonFinite, tooLarge }, size] = [unfitValues(rows), sizeOf(projections, norms)];
    const finite = required(projections, valueIn(size.isNaN().not())!, nonFinite);
    return required(finite, valueIn(size.lt(HUGE))!, tooLarge);
  },
};

export function rotatedParts(given: Omit<Rows, 'values'>, x: Tensor, options: QuantizeOptions): Parts {
  const [{ operation, scheme }, { shape }] = [given, x];
  const columns = shape.at(-1)!;
  checkRotatedWidth(operation, scheme, columns);
  const rows = { ...given, values: x.reshape([product(shape.slice(0, -1)), columns]) };
  const rotation = exactly(() => rotationFor(rows, options));
  const encoded = mapped(operation, rowEncoder(scheme, columns), rows.values, rotation);
  const [scales, projections, residualNorms] = ROW_NUMBERS.map((name) => numberIn(encoded, name));
  const inputs = [projections, residualNorms, rows.values].map((each) => valueIn(each)!);
  const numbers = { scales, projections: applyOp(checkedRows, inputs, given), residualNorms };
  const formats = sideFormatsOf(scheme);
  const bytes = encoded.bitcast('uint8').slice(0, rowBytesOf(scheme, columns), { axis: 1 }).to('uint8');
  return {
    scheme,
    columns,
    bytes: bytes.reshape(shape.with(-1, bytes.shape[1])),
    ...rotation,
    ...Object.fromEntries(
      ROW_NUMBERS.map((name) => [name, numbers[name].to(formats[name]!.name).reshape(shape.with(-1, 1))]),
    ),
  };
}

/** Codes with no rows, for `like`, that have the centre of a `[rows, columns]` sample. Rows that are not finite are passed over. */
export function rotationOf(operation: string, scheme: Scheme, sample: Tensor): QuantizedTensor {
  const rows = { operation, scheme, firstRow: 0 };
  const none = rotatedParts(rows, sample.slice(0, 0), {});
  return wrapQuantized({ ...none, centre: centreOf({ ...rows, values: sample }, none.signs!) });
}

/** In float32. */
export function rotatedValues(parts: Parts): Tensor {
  const { scheme, columns, bytes, scales, projections } = parts;
  const [rows, length] = [product(bytes.shape.slice(0, -1)), bytes.shape.at(-1)!];
  const codes = bytes.reshape([rows, length]).pad([
    [0, 0],
    [0, -length & 3],
  ]);
  const numbers = [scales!, projections!].map((side) => as(side, FLOAT32).reshape([rows, 1]));
  const words = concat(
    [codes, ...numbers].map((each) => each.bitcast('uint32')),
    { axis: 1 },
  );
  return mapped('to', rowDecoder(scheme, columns), words, parts)
    .bitcast('float32')
    .reshape(bytes.shape.with(-1, columns));
}

/** `[queries, columns]` values as `queryEncoder` gives them. */
export function rotatedQueries(queries: Tensor, corpus: Parts): Tensor {
  return mapped('search', queryEncoder(corpus.columns), queries, corpus).bitcast('float32');
}
