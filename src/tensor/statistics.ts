/** One-pass measurements for reports. They are not part of the public API. */
import { totalNorm, unitFor, type Norm } from '../core/norms.js';
import { FLOAT64, type DType } from '../formats/dtypes.js';
import { valuesAs } from '../kernels/codecs/convert.js';
import { conversionTerm } from '../kernels/fused/conversion.js';
import { LOSS_TOTALS, lossTerms, SUMMARY_TOTALS, summaryTerms } from '../kernels/fused/measures.js';
import { inputTerm, type MapTerm, type Reducer, type Term } from '../kernels/fused/terms.js';
import { read } from '../ops/apply.js';
import { scalarView } from '../ops/buffers.js';
import { totalsOf } from '../ops/totals.js';
import { readConversion } from './arguments.js';
import type { ConvertOptions } from './options.js';
import { seedOf, viewOf, type Tensor } from './tensor.js';

type Squares = 'squaredValues' | 'squaredErrors';

export interface Loss extends Record<Exclude<keyof typeof LOSS_TOTALS, Squares>, number> {
  /** Of the finite values that stayed finite, and of their errors. */
  readonly norm: Norm;
  readonly errorNorm: Norm;
}

export interface Summary {
  /** How many values are finite. The next four are of those, and mean nothing if there are none. */
  readonly finite: number;
  readonly min: number;
  readonly max: number;
  readonly mean: number;
  /** The sum of the squared distances from the mean. */
  readonly squaredDeviations: number;
  readonly zeros: number;
  readonly nans: number;
  readonly infinities: number;
}

function namedTotals<Name extends string>(
  shape: readonly number[],
  reducers: Record<Name, Reducer>,
  terms: Record<Name, Term>,
): Record<Name, number> {
  const names = Object.keys(reducers) as Name[];
  const totals = totalsOf(
    'measure',
    shape,
    names.map((name) => [reducers[name], terms[name]]),
  );
  return Object.fromEntries(names.map((name, at) => [name, totals[at]])) as Record<Name, number>;
}

function lossOf(shape: readonly number[], conversion: MapTerm): Loss {
  const { squaredValues, squaredErrors, ...loss } = namedTotals(shape, LOSS_TOTALS, lossTerms(conversion));
  // No other dtype has values whose squares could leave float64's range.
  const hasDoubles = conversion.args.some(({ format }) => format === FLOAT64);
  const normOf = (name: Squares, squares: number): Norm => {
    const unit = hasDoubles ? unitFor(squares) : 1;
    if (unit === 1) return { squares, unit };
    return { squares: totalsOf('measure', shape, [['add', lossTerms(conversion, unit)[name]]])[0], unit };
  };
  return {
    ...loss,
    largestError: Math.max(loss.largestError, 0),
    norm: normOf('squaredValues', squaredValues),
    errorNorm: loss.largestError > 0 ? normOf('squaredErrors', squaredErrors) : totalNorm([]),
  };
}

/** What `tensor.to(dtype, options)` would lose. `overflow: 'throw'` is measured as `nonfinite`, and does not throw. */
export function measureLoss(tensor: Tensor, dtype: DType, options: Omit<ConvertOptions, 'out'> = {}): Loss {
  const view = viewOf('to', tensor);
  const { attrs, inputs } = readConversion('to', view, dtype, { ...options, seed: seedOf('to', options.seed) });
  const conversion = conversionTerm(
    inputs.map((input) => inputTerm(read('to', input))),
    attrs.target,
    attrs,
  );
  return lossOf(view.shape, conversion);
}

/** What was lost between two tensors of one shape. Nothing counts as overflowed. */
export function measureChange(before: Tensor, after: Tensor): Loss {
  const args = [before, after].map((each) => inputTerm(viewOf('measure', each)));
  const lanes: MapTerm['lanes'] = (b, [, result]) => valuesAs(b, result, FLOAT64);
  return lossOf(before.shape, { kind: 'map', name: 'changed', format: FLOAT64, args, lanes });
}

export function totalLoss(parts: readonly Loss[]): Loss {
  const count = (name: Exclude<keyof typeof LOSS_TOTALS, Squares>): number =>
    parts.reduce((total, part) => total + part[name], 0);
  return {
    largestError: parts.reduce((most, part) => Math.max(most, part.largestError), 0),
    overflowed: count('overflowed'),
    becameZero: count('becameZero'),
    becameNonFinite: count('becameNonFinite'),
    nonFiniteChanged: count('nonFiniteChanged'),
    norm: totalNorm(parts.map(({ norm }) => norm)),
    errorNorm: totalNorm(parts.map(({ errorNorm }) => errorNorm)),
  };
}

export function summarize(tensor: Tensor): Summary {
  const view = viewOf('summarize', tensor);
  const around = (center: number): Record<keyof typeof SUMMARY_TOTALS, number> =>
    namedTotals(view.shape, SUMMARY_TOTALS, summaryTerms(inputTerm(view), inputTerm(scalarView(center, FLOAT64))));
  const { min, max, deviations, zeros, nans, infinities } = around(0);
  const finite = tensor.size - nans - infinities;
  const mean = finite === 0 ? 0 : deviations / finite;
  // A second pass, since squares taken about zero would cancel when the mean is large.
  return { finite, min, max, mean, squaredDeviations: around(mean).squaredDeviations, zeros, nans, infinities };
}
