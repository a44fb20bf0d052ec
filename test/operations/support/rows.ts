/** The operations that work on rows: reductions, normalisations, scans and attention. */
import type { Format } from '../../../src/formats/format.js';
import type { Scalar } from '../../../src/formats/reference.js';
import { attention } from '../../../src/index.js';
import { named } from '../../support/codes.js';
import { sizeOf } from '../../support/views.js';
import { higher, lower } from './elementwise.js';
import { broadcast, epsilonOf, floatingOf, range, rowsOf, wrapped } from './trial.js';
import type { Case, Expected, Fill, Operation, Trial } from './trial.js';

/** With Neumaier's compensation, so that it can judge float64. */
function total(values: readonly number[]) {
  let [sum, lost] = [0, 0];
  for (const value of values) {
    lost += Math.abs(sum) >= Math.abs(value) ? sum - (sum + value) + value : value - (sum + value) + sum;
    sum += value;
  }
  return Number.isFinite(sum) ? sum + lost : sum;
}
const mean = (row: number[]) => total(row) / row.length;
const squares = (row: number[]) => row.map((x) => x * x);
const largest = (row: number[]) => row.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
function centred(row: number[]) {
  const centre = mean(row);
  return row.map((x) => x - centre);
}

/** Roundings that a sum in blocks may gather, beside the sum of its terms' magnitudes. */
const ROUNDINGS = 32;
const near = (value: number, scale: number, format: Format) => ({
  value,
  slack: ROUNDINGS * epsilonOf(format) * (Number.isFinite(scale) ? scale : Math.abs(value)),
});
const sumOf = (format: Format) =>
  format.kind === 'float' ? format : named(format.name[0] === 'u' ? 'uint64' : 'int64');

interface Reduction {
  fill?: Fill;
  gives?(format: Format): Format;
  needsElements?: boolean;
  options?(trial: Trial): { dtype?: string; correction?: number };
  rule(row: number[], format: Format, options: { correction?: number }): Expected;
}

function reduction(name: string, { fill, gives = floatingOf, needsElements, options, rule }: Reduction): Operation {
  return (trial) => {
    const { shape, format } = trial;
    const { axes, axis } = trial.axes(range(shape.length));
    if (needsElements && axes.some((each) => shape[each] === 0)) return undefined;
    const { tensor, values } = trial.operand(fill ?? (format.kind === 'float' || name !== 'sum' ? 'tame' : 'wild'));
    const [keepDims, own] = [trial.sometimes(), options?.(trial) ?? {}];
    const read = (at: number) => (fill || name === 'sum' ? values[at] : Number(values[at])) as number;
    return {
      call: (out) => tensor[name as 'sum']({ axis, keepDims, ...own, ...out }),
      dtype: own.dtype ?? gives(format).name,
      shape: shape.flatMap((size, each) => (axes.includes(each) ? (keepDims ? [1] : []) : [size])),
      values: rowsOf(shape, axes).map((row) => rule(row.map(read), format, own)),
    };
  };
}

const anyDType = (trial: Trial) => (trial.sometimes(3) ? { dtype: trial.random.pick(['float32', 'float64']) } : {});
const anyCorrection = (trial: Trial) => (trial.sometimes() ? { correction: 1 } : {});
const variance = (row: number[], correction = 0) => total(squares(centred(row))) / Math.max(row.length - correction, 0);
const choosing = (rule: (row: number[]) => number, dtype?: string): Reduction => ({
  fill: 'wild',
  gives: (format) => (dtype ? named(dtype) : format),
  needsElements: dtype !== 'bool',
  rule,
});
function firstAt(row: number[], extreme: number) {
  return row.findIndex((x) => x === extreme || Number.isNaN(x));
}

const REDUCTIONS: Record<string, Reduction> = {
  sum: {
    gives: sumOf,
    options: anyDType,
    rule: (row, format, { dtype }) =>
      format.kind === 'float' || (dtype && format.bits === 64)
        ? near(
            total(row.map(Number)),
            total(row.map(Number).map(Math.abs)),
            format.kind === 'float' ? format : named(dtype),
          )
        : wrapped(
            row.reduce((sum, x) => sum + BigInt(x), 0n),
            sumOf(format),
          ),
  },
  mean: { options: anyDType, rule: (row, format) => near(mean(row), mean(row.map(Math.abs)), format) },
  variance: {
    options: anyCorrection,
    rule: (row, format, { correction }) => near(variance(row, correction), mean(squares(row)), format),
  },
  std: {
    options: anyCorrection,
    rule: (row, format, { correction }) => near(Math.sqrt(variance(row, correction)), largest(row), format),
  },
  norm: { rule: (row, format) => near(Math.sqrt(total(squares(row))), NaN, format) },
  min: choosing((row) => row.reduce((x, y) => lower(x, y))),
  max: choosing((row) => row.reduce((x, y) => higher(x, y))),
  largestMagnitude: choosing((row) => {
    const [low, high] = [lower, higher].map((pick) => row.reduce((x, y) => pick(x, y)));
    return -low > high ? low : high;
  }),
  argmin: choosing(
    (row) =>
      firstAt(
        row,
        row.reduce((x, y) => lower(x, y)),
      ),
    'int32',
  ),
  argmax: choosing(
    (row) =>
      firstAt(
        row,
        row.reduce((x, y) => higher(x, y)),
      ),
    'int32',
  ),
  any: choosing((row) => Number(row.some((x) => Number(x) !== 0)), 'bool'),
  all: choosing((row) => Number(row.every((x) => Number(x) !== 0)), 'bool'),
};

function logSoftmax(row: number[]) {
  const highest = row.reduce((x, y) => Math.max(x, y), -Infinity);
  const logOfSum = Math.log(total(row.map((x) => Math.exp(x - highest))));
  return row.map((x) => x - highest - logOfSum);
}
const divided = (row: number[], divisor: number) => row.map((x) => x / divisor);
const isConstant = (row: number[]) => row.every((x) => x === row[0] && Number.isFinite(x));

/** From a row and `eps` to the results, and the size that their errors go with, where that is not their own. */
const NORMALIZATIONS: Record<string, (row: number[], eps?: number) => [results: number[], scale: number]> = {
  softmax: (row) => [logSoftmax(row).map(Math.exp), NaN],
  logSoftmax: (row) => [logSoftmax(row), 10 + largest(row.filter(Number.isFinite))],
  normalize: (row, eps = 1e-12) => [divided(row, Math.max(Math.sqrt(total(squares(row))), eps)), NaN],
  rmsNorm: (row, eps = 1e-5) => [divided(row, Math.sqrt(mean(squares(row)) + eps)), NaN],
  layerNorm(row, eps = 1e-5) {
    const spread = Math.sqrt(variance(row) + eps);
    return [divided(centred(row), spread), largest(row) / spread];
  },
  standardize: (row) => (isConstant(row) ? [row.map(() => 0), 0] : NORMALIZATIONS.layerNorm(row, 0)),
  minMaxNormalize(row) {
    const [low, high] = [lower, higher].map((pick) => row.reduce((x, y) => pick(x, y), row[0]));
    return [row.map((x) => (x - low) / (high === low ? 1 : high - low)), NaN];
  },
};

function normalization(name: string): Operation {
  return (trial) => {
    const { shape, format } = trial;
    const { axes, axis } = trial.axes([shape.length - 1]);
    const { tensor, values } = trial.operand('tame');
    const parameter = (isTaken: boolean, otherwise: number) => {
      if (!isTaken || trial.sometimes(3)) return { values: values.map(() => otherwise) };
      const own = trial.narrowed();
      const made = trial.operand(
        () => trial.random.integer(1, 8) / 4,
        own,
        named(trial.random.pick(['float32', 'bfloat16'])),
      );
      return { tensor: made.tensor, values: broadcast(made.values as number[], own, shape) };
    };
    const [weight, bias] = [parameter(name.endsWith('Norm'), 1), parameter(name === 'layerNorm', 0)];
    const eps = (name.endsWith('Norm') || name === 'normalize') && trial.sometimes() ? 4 : undefined;
    const options = Object.entries({ axis, eps, weight: weight.tensor, bias: bias.tensor }).filter(
      ([, set]) => set !== undefined,
    );
    const expected: Expected[] = [];
    for (const row of rowsOf(shape, axes)) {
      const [results, scale] = NORMALIZATIONS[name](
        row.map((at) => Number(values[at])),
        eps,
      );
      row.forEach((at, index) => {
        const value = results[index] * weight.values[at] + bias.values[at];
        expected[at] = near(value, scale * weight.values[at] + bias.values[at], format);
      });
    }
    return {
      call: (out) => tensor[name as 'softmax']({ ...Object.fromEntries(options), ...out }),
      dtype: floatingOf(format).name,
      shape,
      values: expected,
    };
  };
}

function cumsum(trial: Trial): Case | undefined {
  const { shape, format } = trial;
  if (shape.length === 0) return undefined;
  const { at, axis } = trial.axis(-1);
  const { tensor, values } = trial.operand(format.kind === 'float' ? 'tame' : 'wild');
  const { dtype } = anyDType(trial);
  const sums: Scalar[] = [...values];
  for (const row of rowsOf(shape, [at])) {
    row.slice(1).forEach((position, before) => {
      const [sofar, term] = [sums[row[before]], values[position]];
      sums[position] =
        format.kind === 'float' ? Number(sofar) + Number(term) : wrapped(BigInt(sofar) + BigInt(term), sumOf(format));
    });
  }
  return {
    call: (out) => tensor.cumsum({ axis, dtype, ...out }),
    dtype: dtype ?? sumOf(format).name,
    shape,
    values: sums,
  };
}

function topk(part: 'values' | 'indices'): Operation {
  return (trial) => {
    const { shape, format, random } = trial;
    if (shape.length === 0) return undefined;
    const { at, axis } = trial.axis(-1);
    const { tensor, values } = trial.operand('wild');
    const k = random.pick([shape[at], Math.min(shape[at], 3), random.integer(0, shape[at])]);
    const descending = trial.sometimes();
    const order = (x: Scalar, y: Scalar) =>
      Number(Number.isNaN(x)) - Number(Number.isNaN(y)) || Number(x > y) - Number(x < y);
    const [rows, expected] = [rowsOf(shape, [at]), [] as Scalar[]];
    rowsOf(shape.with(at, k), [at]).forEach((places, which) => {
      const row = rows[which].map((position) => values[position]);
      const ranked = range(row.length).sort((i, j) => (descending ? -1 : 1) * order(row[i], row[j]));
      places.forEach((place, rank) => (expected[place] = part === 'values' ? row[ranked[rank]] : ranked[rank]));
    });
    return {
      call: () => tensor.topk(k, descending ? { axis } : { axis, largest: false })[part],
      dtype: part === 'values' ? format.name : 'int32',
      shape: shape.with(at, k),
      values: expected,
      noOut: true,
    };
  };
}

function attend(trial: Trial): Case {
  const { format, random } = trial;
  const batch = random.pick([[], [2], [2, 3]]);
  const [queries, keys, depth, width] = range(4).map(() => random.pick([0, 1, 2, 5, 5, 17, 17, 33]));
  const operand = (rest: number[], fill: Fill, own = trial.narrowed(batch), dtype = format) => {
    const { tensor, values } = trial.operand(fill, [...own, ...rest], dtype);
    return { tensor, values: broadcast(values.map(Number), [...own, ...rest], [...batch, ...rest]) };
  };
  const small = () => random.integer(format.signed ? -8 : 1, 8) / 4;
  const [q, k, v] = [
    operand([queries, depth], small, batch),
    operand([keys, depth], small),
    operand([keys, width], small),
  ];
  const kind = random.pick([undefined, 'bool', 'float16']);
  const choices = kind === 'bool' ? [0, 1] : [-Infinity, 0, -1.5];
  const mask = kind ? operand([queries, keys], () => random.pick(choices), undefined, named(kind)) : undefined;
  const [causal, scale] = [trial.sometimes(), random.pick([undefined, 0.125])];

  const values = range(sizeOf(batch) * queries).flatMap((row) => {
    const first = Math.floor(row / queries) * keys;
    const scores = range(keys).map((key) => {
      const dot = total(range(depth).map((at) => q.values[row * depth + at] * k.values[(first + key) * depth + at]));
      const masked = mask?.values[row * keys + key] ?? 0;
      if (causal && key > (row % queries) + keys - queries) return -Infinity;
      return dot * (scale ?? 1 / Math.sqrt(depth || 1)) + (kind === 'bool' ? Math.log(masked) : masked);
    });
    const weights = scores.some(Number.isFinite) ? logSoftmax(scores).map(Math.exp) : scores.map(() => 0);
    return range(width).map((column) => {
      const terms = weights.map((weight, key) => weight * v.values[(first + key) * width + column]);
      const size = total(terms.map(Math.abs));
      return format.name === 'bfloat16'
        ? { value: total(terms), slack: size * 2 ** -8 }
        : near(total(terms), size, format);
    });
  });
  return {
    call: (out) => attention(q.tensor, k.tensor, v.tensor, { mask: mask?.tensor, causal, scale, ...out }),
    dtype: floatingOf(format).name,
    shape: [...batch, queries, width],
    values,
  };
}

export const ROWS: Record<string, Operation> = {
  ...Object.fromEntries(Object.entries(REDUCTIONS).map(([name, entry]) => [name, reduction(name, entry)])),
  ...Object.fromEntries(Object.keys(NORMALIZATIONS).map((name) => [name, normalization(name)])),
  cumsum,
  'topk values': topk('values'),
  'topk indices': topk('indices'),
  attention: attend,
};
