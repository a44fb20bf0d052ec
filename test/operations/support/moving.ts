/** The operations that move elements about. */
import type { Scalar } from '../../../src/formats/reference.js';
import { concat, stack, zeros } from '../../../src/index.js';
import { named } from '../../support/codes.js';
import { ravel, sizeOf, unravel } from '../../support/views.js';
import { broadcast, nearest, range, workingOf, wrapped, type Operation, type Trial } from './trial.js';

const around = (shape: readonly number[], axis: number) => [
  sizeOf(shape.slice(0, axis)),
  sizeOf(shape.slice(axis + 1)),
];

/** Indices into an axis, in any form, and the position in the table of each element that they name. */
function indexing(trial: Trial, indexShape = trial.random.pick([[], [0], [1], [3], [19], [2, 3]])) {
  const { shape, random } = trial;
  const { at, axis } = trial.axis(0);
  const size = shape[at];
  const own = size === 0 ? [0] : indexShape;
  const format = named(size > 127 ? 'int32' : random.pick(['int64', 'uint64', 'int32', 'uint8', 'int8', 'uint2']));
  // Only JavaScript numbers count from the end.
  const asTensor = own.length > 1 || trial.sometimes();
  const { tensor, values } = trial.operand(
    () => random.integer(asTensor ? 0 : -size, Math.max(size - 1, 0)),
    own,
    format,
  );
  const [outer, inner] = around(shape, at);
  const starts = range(outer).flatMap((row) =>
    values.map((index) => (row * size + ((Number(index) + size) % size)) * inner),
  );
  return {
    axis,
    indices: asTensor ? tensor : own.length === 0 ? Number(values[0]) : values,
    taken: shape.toSpliced(at, 1, ...own),
    positions: starts.flatMap((start) => range(inner).map((step) => start + step)),
  };
}

export const taking =
  (indexShape?: number[]): Operation =>
  (trial) => {
    const { tensor, values } = trial.operand('wild');
    const { axis, indices, taken, positions } = indexing(trial, indexShape);
    return {
      call: (out) => tensor.take(indices, { axis, ...out }),
      dtype: tensor.dtype,
      shape: taken,
      values: positions.map((position) => values[position]),
    };
  };

export const scattering =
  (indexShape?: number[]): Operation =>
  (trial) => {
    const { format, shape } = trial;
    const { tensor, values } = trial.operand('wild');
    const { axis, indices, taken, positions } = indexing(trial, indexShape);
    const own = trial.sometimes() ? taken : trial.narrowed(taken);
    const updates = trial.operand('wild', own);
    const add = (x: Scalar, y: Scalar) =>
      format.kind === 'float'
        ? nearest(Number(x) + Number(y), workingOf(format))
        : wrapped(BigInt(x) + BigInt(y), format);
    broadcast(updates.values, own, taken).forEach(
      (update, at) => (values[positions[at]] = add(values[positions[at]], update)),
    );
    const added = own.length === 0 ? updates.values[0] : updates.tensor;
    return { call: (out) => tensor.scatterAdd(indices, added, { axis, ...out }), dtype: format.name, shape, values };
  };

/** The values of parts that lie side by side along an axis. */
function joined(parts: { values: Scalar[] }[], outer: number) {
  return range(outer).flatMap((row) =>
    parts.flatMap(({ values }) => values.slice((row * values.length) / outer, ((row + 1) * values.length) / outer)),
  );
}

const NEEDING_AN_AXIS: Record<string, Operation> = {
  take: taking(),
  scatterAdd: scattering(),
  concat(trial) {
    const { shape, format, random } = trial;
    const { at, axis } = trial.axis(0);
    const sizes = [shape[at], ...range(random.integer(0, 2)).map(() => random.integer(0, 5))];
    const parts = sizes.map((size) => trial.operand('wild', shape.with(at, size)));
    return {
      call: (out) =>
        concat(
          parts.map(({ tensor }) => tensor),
          { axis, ...out },
        ),
      dtype: format.name,
      shape: shape.with(
        at,
        sizes.reduce((sum, size) => sum + size),
      ),
      values: joined(parts, around(shape, at)[0]),
    };
  },
  split(trial) {
    const { shape, random } = trial;
    const { at, axis } = trial.axis(0);
    const { tensor, values } = trial.operand('wild');
    const halves = shape[at] % 2 === 0 && trial.sometimes();
    const cut = halves ? shape[at] / 2 : random.integer(0, shape[at]);
    return {
      call: () => tensor.split(halves ? 2 : [cut, shape[at] - cut], { axis })[1],
      dtype: tensor.dtype,
      shape: shape.with(at, shape[at] - cut),
      values: values.filter((_, position) => unravel(shape, position)[at] >= cut),
      noOut: true,
    };
  },
};

export const MOVING: Record<string, Operation> = {
  ...Object.fromEntries(
    Object.entries(NEEDING_AN_AXIS).map(([name, operation]) => [
      name,
      (trial: Trial) => (trial.shape.length > 0 ? operation(trial) : undefined),
    ]),
  ),
  stack(trial) {
    const { shape, format, random } = trial;
    const { at, axis } = trial.axis(0, shape.length + 1);
    const parts = range(random.integer(1, 3)).map(() => trial.operand('wild'));
    return {
      call: (out) =>
        stack(
          parts.map(({ tensor }) => tensor),
          { axis, ...out },
        ),
      dtype: format.name,
      shape: shape.toSpliced(at, 0, parts.length),
      values: joined(parts, around(shape, at)[0]),
    };
  },
  pad(trial) {
    const { shape, random } = trial;
    const { tensor, values } = trial.operand('wild');
    const widths = shape.map(() => [random.integer(0, 2), random.integer(0, 2)]);
    const padded = shape.map((size, axis) => widths[axis][0] + size + widths[axis][1]);
    const value = trial.sometimes() ? 1 : undefined;
    return {
      call: (out) => tensor.pad(widths, { value, ...out }),
      dtype: tensor.dtype,
      shape: padded,
      values: range(sizeOf(padded)).map((position) => {
        const index = unravel(padded, position).map((at, axis) => at - widths[axis][0]);
        return index.every((at, axis) => at >= 0 && at < shape[axis]) ? values[ravel(shape, index)] : (value ?? 0);
      }),
    };
  },
  flip(trial) {
    const { shape } = trial;
    const { axes, axis } = trial.axes(range(shape.length));
    const { tensor, values } = trial.operand('wild');
    const mirrored = (index: number[]) => index.map((at, each) => (axes.includes(each) ? shape[each] - 1 - at : at));
    return {
      call: () => tensor.flip({ axis }),
      dtype: tensor.dtype,
      shape,
      values: values.map((_, position) => values[ravel(shape, mirrored(unravel(shape, position)))]),
      noOut: true,
    };
  },
  fill(trial) {
    const { shape, format } = trial;
    const own = trial.sometimes() ? shape : trial.narrowed();
    const { tensor, values } = trial.operand('wild', own, trial.sometimes() ? format : named('float64'));
    const source = own.length === 0 && trial.sometimes() ? values[0] : tensor;
    return {
      call: ({ out = zeros(shape, { dtype: format.name }) }) => out.fill(source),
      dtype: format.name,
      shape,
      values: broadcast(values, own, shape),
    };
  },
};
