/** One call of an operation on random views, checked against plain values. */
import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import { times } from '../../../src/core/numbers.js';
import type { Format } from '../../../src/formats/format.js';
import { decode, encode, round, type Scalar } from '../../../src/formats/reference.js';
import { defaultRule } from '../../../src/formats/rounding.js';
import type { OutOptions, Tensor } from '../../../src/index.js';
import { codesOf, named, randomCodes, valuesOf } from '../../support/codes.js';
import { seeded, type Random } from '../../support/random.js';
import { randomView, sizeOf, walk } from '../../support/views.js';

/** An exact value, or one that may be off by `slack` before it is rounded to the result's dtype. */
export type Expected = Scalar | { value: number; slack: number };

export interface Case {
  call(options: OutOptions): Tensor;
  dtype: string;
  shape: readonly number[];
  values: readonly Expected[];
  noOut?: boolean;
}

/** It gives nothing where the operation makes no sense for the trial. */
export type Operation = (trial: Trial) => Case | undefined;

export const nearest = (value: Scalar, format: Format) => round(value, format, defaultRule(format)).value;
export const floatingOf = (format: Format) => (format.kind === 'float' ? format : named('float32'));
export const workingOf = (format: Format) => named(format.name === 'float64' ? 'float64' : 'float32');
export const epsilonOf = (format: Format) => (format.name === 'float64' ? 2 ** -52 : 2 ** -23);
export const range = (length: number) => times(length, (at) => at);

/** What integer arithmetic makes of an exact result. */
export function wrapped(value: bigint, { kind, signed, bits }: Format) {
  return kind === 'bool' ? BigInt(value !== 0n) : signed ? BigInt.asIntN(bits, value) : BigInt.asUintN(bits, value);
}

const stridesOf = (shape: readonly number[]) =>
  shape.map((size, axis) => (size === 1 ? 0 : sizeOf(shape.slice(axis + 1))));

export function broadcast<T>(values: readonly T[], own: readonly number[], shape: readonly number[]) {
  const strides = [...new Array(shape.length - own.length).fill(0), ...stridesOf(own)];
  return walk(shape, strides).map((position) => values[position]);
}

/** For each index over the other axes, the row-major positions over `axes`. */
export function rowsOf(shape: readonly number[], axes: readonly number[]) {
  const [starts, steps] = [false, true].map((reduced) =>
    walk(
      shape.map((size, axis) => (axes.includes(axis) === reduced ? size : 1)),
      stridesOf(shape),
    ),
  );
  return starts.map((start) => steps.map((step) => start + step));
}

const EDGES = [0, -0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2 ** 23 + 1, 2 ** 52 + 1, Infinity, -Infinity];

/** How operands are filled. */
const FILLS = {
  /** Any code, and often an edge, so that there are ties. */
  wild(random: Random, format: Format, count: number) {
    const edges = (random.integer(0, 1) ? EDGES : [...EDGES, NaN]).map((value) =>
      encode(nearest(value, format), format),
    );
    return randomCodes(random, format, count).map((code) => (random.integer(0, 2) ? code : random.pick(edges)));
  },
  /** Floats whose sums and squares are far from overflow, and now and then one that is not finite. */
  tame(random: Random, format: Format, count: number) {
    const saturating = { rounding: 'nearest-even', overflow: 'saturate' } as const;
    const draw = () => (random.uint32() / 2 ** 32 - (format.signed ? 0.4 : -0.01)) * (format.kind === 'float' ? 8 : 40);
    const codes = range(count).map(() => encode(round(draw(), format, saturating).value, format));
    if (count > 20 && format.kind === 'float' && random.integer(0, 3) === 0)
      codes[random.integer(0, count - 1)] = encode(nearest(random.pick([NaN, Infinity, -Infinity]), format), format);
    return codes;
  },
};
export type Fill = keyof typeof FILLS | (() => Scalar);

export function agrees(actual: Scalar, expected: Expected, format: Format) {
  if (typeof expected !== 'object') return Object.is(actual, nearest(expected, format));
  const { value, slack } = expected;
  if (!Number.isFinite(value)) return Object.is(actual, nearest(value, format));
  const ends = [value - slack, value + slack];
  const [low, high] = ends.map((end) => round(end, format, { rounding: 'nearest-even', overflow: 'saturate' }).value);
  return (!(actual < low) && actual <= high) || ends.some((end) => Object.is(actual, nearest(end, format)));
}

const isTiny = (value: Scalar) => typeof value === 'number' && value !== 0 && Math.abs(value) < 2 ** -126;

export class Trial {
  readonly random: Random;
  readonly #operands: ReturnType<typeof randomView>[] = [];

  constructor(
    readonly seed: number,
    readonly format: Format,
    readonly shape: readonly number[],
    /** Fixed axes and plain layouts, to reach a chosen path; and no values that are subnormal in float32. */
    readonly fixed: { axes?: readonly number[]; plain?: boolean; normal?: boolean } = {},
  ) {
    this.random = seeded(seed);
  }

  sometimes(oneIn = 2) {
    return this.random.integer(1, oneIn) === 1;
  }

  /** A shape that broadcasts to the given one. */
  narrowed(shape = this.shape) {
    return shape.slice(this.random.integer(0, shape.length)).map((size) => (this.sometimes() ? 1 : size));
  }

  /** Some axes in rising order, and the option that names them, in any order and from either end. */
  axes(byDefault: number[]) {
    const rank = this.shape.length;
    if (!this.fixed.axes && this.sometimes(4) && byDefault.every((axis) => axis >= 0 && axis < rank))
      return { axes: byDefault, axis: undefined };
    const axes = this.fixed.axes ?? range(rank).filter(() => this.sometimes());
    const asked = axes.map((axis) => axis - (this.sometimes() ? rank : 0)).reverse();
    return { axes, axis: asked.length === 1 ? asked[0] : asked };
  }

  /** The same for a single axis. */
  axis(byDefault: number, rank = this.shape.length) {
    const at = this.fixed.axes?.[0] ?? this.random.integer(0, rank - 1);
    return { at, axis: at === (byDefault + rank) % rank ? undefined : at - (this.sometimes() ? rank : 0) };
  }

  /** A strided, reversed, transposed or broadcast view against a guard page, and its values in row-major order. */
  get operands() {
    return this.#operands.map(({ view }) => view);
  }

  operand(fill: Fill, shape = this.shape, format = this.format) {
    const own = !this.fixed.plain && this.sometimes(6) ? this.narrowed(shape) : shape;
    const made = this.#view(format, own, fill);
    this.#operands.push(made);
    const values = made.codes.map((code) => decode(code, format));
    return { tensor: made.view.broadcastTo(shape), values: broadcast(values, own, shape) };
  }

  /** Checks the result, by itself or in an `out` that is a view of its own or overlaps an operand. */
  check(name: string, { call, dtype, shape, values, noOut }: Case) {
    const format = named(dtype);
    const label = `${name} of ${this.format.name} [${this.shape}], seed ${this.seed}`;
    const overlapping = this.#operands.find(({ view }) => view.dtype === dtype && `${view.shape}` === `${shape}`);
    const target =
      noOut || this.fixed.plain || this.sometimes()
        ? undefined
        : overlapping && this.sometimes()
          ? overlapping
          : this.#view(format, shape, 'wild');
    const out = this.sometimes(3) ? target?.view.flip() : target?.view;

    const result = call({ out });
    assert.equal(result, out ?? result, label);
    assert.deepEqual([result.dtype, result.shape, result.size], [dtype, shape, values.length], label);
    valuesOf(result).forEach((actual, at) => {
      if (!agrees(actual, values[at], format))
        assert.fail(`${label}: element ${at} is ${inspect(actual)}, not ${inspect(values[at])}`);
    });
    for (const made of new Set([...this.#operands, target])) {
      if (!made) continue;
      const [now, wanted] = [codesOf(made.whole), [...made.stored]];
      if (made === target) made.positions.forEach((position) => (wanted[position] = now[position]));
      assert.ok(
        now.every((code, at) => code === wanted[at]),
        `${label}: wrote outside its result`,
      );
    }
  }

  #view(format: Format, shape: readonly number[], fill: Fill) {
    const codes = (count: number) =>
      typeof fill === 'string'
        ? FILLS[fill](this.random, format, count).map((code) =>
            this.fixed.normal && isTiny(decode(code, format)) ? encode(nearest(1, format), format) : code,
          )
        : range(count).map(() => encode(nearest(fill(), format), format));
    // Always drawing the lowest choice gives the row-major layout.
    const layout = this.fixed.plain ? { ...this.random, integer: (low: number) => low } : this.random;
    return randomView(layout, format, shape, codes);
  }
}
