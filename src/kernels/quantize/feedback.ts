/**
 * Rounds one group of columns with error compensation, as GPTQ does. Each lane has a row. With H = RᵀR, a row's loss is the sum
 * over k of (Σ R[k, j]·error[j])², in which j ≥ k. So from the last column down, each is rounded to where its own term is least.
 * The whole group is rounded under each of several scales, and the best is kept.
 */
import { roundUp, times } from '../../core/numbers.js';
import type { Stored } from '../../formats/layouts.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { Frame } from '../frame.js';
import type { Job } from '../job.js';
import { regionOf, type View } from '../view.js';
import { gridOf } from './grid.js';

/** All are float32 but `chosen`. Their last axis is consecutive, and has the rows, which fill whole vectors. */
export interface Feedback {
  /** `[group, group]`: the part of R on the diagonal. */
  readonly factor: View;
  /** `[group, rows]`: each column's term, were the group rounded to zeros. */
  readonly terms: View;
  /** `[candidates, rows]`. A value is `level · step + min`. */
  readonly steps: View;
  readonly mins: View;
  /** `[group, rows]`: the weights, which become their errors. */
  readonly errors: View;
  /** `[group, rows]`, and int32 `[rows]`: the results. */
  readonly levels: View;
  readonly chosen: View;
}

export const FEEDBACK_ROWS = 16;
export const LARGEST_GROUP = 32;
/** So many candidates go side by side, since each is one long chain. There are a multiple of this many, or one. */
export const SIDE_BY_SIDE = 8;

const [FACTOR, TERMS, STEPS, MINS, ERRORS, LEVELS, CHOSEN] = [0, 1, 2, 3, 4, 5, 6];
const [GROUP_AXIS, CANDIDATE_AXIS] = [1, 3];
const CHUNK_TRIES = 1 << 9;

function build(b: Builder, code: Stored, width: number): void {
  const frame = new Frame(b, 4, 7);
  const [{ vectorBytes }, grid, zero] = [b.target, gridOf(b, code), b.constant('int', 0)];
  const [negated, tried, best] = [width, width, 1].map((count) => b.reserve(LARGEST_GROUP * count * vectorBytes));
  const inScratch = (start: Value, column: Value, count: number, at = 0): Value =>
    b.add(b.advance(start, column, count * vectorBytes), at * vectorBytes);
  const at = (region: number, ...indices: Value[]): Value =>
    b.advance(frame.address(region), frame.element(region, indices), 4);
  const columns = (): Value => frame.size(GROUP_AXIS);

  /** Leaves each candidate's levels in `tried`, and gives its loss. */
  function roundGroup(row: Value, steps: readonly Value[], mins: readonly Value[]): Value[] {
    const inverses = steps.map((step) => b.select(b.eq(step, 0), 0, b.div(b.constant('f32', 1), step)));
    return b.fold(
      0,
      columns(),
      1,
      times(width, () => b.constant('f32', 0)),
      (turn, losses) => {
        const column = b.sub(b.sub(columns(), 1), turn);
        const [line, start] = [at(FACTOR, zero, column), b.load(at(TERMS, row, column), 'f32')];
        const terms = b.fold(
          b.add(column, 1),
          columns(),
          1,
          times(width, () => start),
          (done, sofar) => {
            const factor = b.loadSplat(b.advance(line, done, 4), 'f32');
            return sofar.map((term, which) =>
              b.mulAdd(factor, b.load(inScratch(negated, done, width, which), 'f32'), term),
            );
          },
        );
        const pivot = b.loadSplat(b.advance(line, column, 4), 'f32');
        const inverse = b.div(b.constant('f32', 1), pivot);
        return terms.map((term, which) => {
          const level = grid.level(b.mul(b.sub(b.mul(term, inverse), mins[which]), inverses[which]));
          const opposite = b.sub(0, b.mulAdd(level, steps[which], mins[which]));
          b.store(inScratch(negated, column, width, which), opposite);
          b.store(inScratch(tried, column, width, which), level);
          const miss = b.mulAdd(pivot, opposite, term);
          return b.mulAdd(miss, miss, losses[which]);
        });
      },
    );
  }

  const { indices, counts } = frame.block(b.chunk, [frame.scalar(0)], 1);
  b.loop(indices[0], b.add(indices[0], counts[0]), b.lanes('f32'), (row) => {
    b.loop(0, columns(), 1, (column) => b.store(inScratch(best, column, 1), b.constant('f32', 0)));
    const none = [b.constant('f32', Infinity), b.constant('i32', 0), b.constant('f32', 0), b.constant('f32', 0)];
    const [, chosen, step, min] = b.fold(0, frame.size(CANDIDATE_AXIS), width, none, (first, earlier) => {
      const [steps, mins] = [STEPS, MINS].map((region) =>
        times(width, (which) => b.load(at(region, row, zero, zero, b.add(first, which)), 'f32')),
      );
      return roundGroup(row, steps, mins).reduce((kept, loss, which) => {
        const better = b.lt(loss, kept[0]);
        b.loop(0, columns(), 1, (column) => {
          const [own, place] = [b.load(inScratch(tried, column, width, which), 'f32'), inScratch(best, column, 1)];
          b.store(place, b.select(better, own, b.load(place, 'f32')));
        });
        const own = [loss, b.splat(b.add(first, which), 'i32'), steps[which], mins[which]];
        return own.map((value, part) => b.select(better, value, kept[part]));
      }, earlier);
    });
    b.store(at(CHOSEN, row), chosen);
    b.loop(0, columns(), 1, (column) => {
      const [level, error] = [b.load(inScratch(best, column, 1), 'f32'), at(ERRORS, row, column)];
      b.store(at(LEVELS, row, column), level);
      b.store(error, b.sub(b.load(error, 'f32'), b.mulAdd(level, step, min)));
    });
  });
}

/** `name` tells `code` from those of other layouts. */
export function feedbackJob(name: string, code: Stored, views: Feedback): Job {
  const { factor, terms, steps, mins, errors, levels, chosen } = views;
  const [[group, rows], [candidates]] = [terms.shape, steps.shape];
  const width = Math.min(candidates, SIDE_BY_SIDE);
  return {
    name: `feedback.${name}.${width}`,
    build: (b) => build(b, code, width),
    shape: [rows, group, group, candidates],
    regions: [
      regionOf(factor, [0, factor.strides[0], 1, 0], 'read'),
      regionOf(terms, [1, terms.strides[0], 0, 0], 'read'),
      ...[steps, mins].map((view) => regionOf(view, [1, 0, 0, view.strides[0]], 'read')),
      regionOf(errors, [1, errors.strides[0], 0, 0], 'updated'),
      regionOf(levels, [1, levels.strides[0], 0, 0], 'written'),
      regionOf(chosen, [1, 0, 0, 0], 'written'),
    ],
    plan([own]) {
      const block = roundUp(CHUNK_TRIES / candidates, FEEDBACK_ROWS);
      return { chunks: Math.ceil(own / block), scalars: [block] };
    },
    cut: { bytes: 1 << 17, shared: true, multiple: (axis) => (axis === 0 ? FEEDBACK_ROWS : Infinity) },
  };
}
