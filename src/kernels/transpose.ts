import { times } from '../core/numbers.js';
import type { Builder } from '../ir/builder.js';
import type { IntegerLanes, Op, Value } from '../ir/nodes.js';

/** Pairs neighbours, and lists all the first results, then all the second. */
function exchange(b: Builder, vectors: readonly Value[], ops: readonly [Op, Op]): Value[] {
  return ops.flatMap((op) => times(vectors.length / 2, (pair) => b.op(op, vectors[2 * pair], vectors[2 * pair + 1])));
}

/** Loads as many vectors as one has lanes, `pitch` bytes apart, and swaps their rows and columns. */
export function loadTransposed(b: Builder, address: Value, pitch: number, type: IntegerLanes): Value[] {
  return transposeVectors(
    b,
    times(b.lanes(type), (row) => b.load(b.add(address, row * pitch), type)),
  );
}

/** Of as many integer vectors as one has lanes: a vector whose lane i merges all the lanes of the i-th. */
export function foldLanes(b: Builder, rows: readonly Value[], merge: (left: Value, right: Value) => Value): Value {
  const [{ type }] = rows;
  const halve = (vectors: readonly Value[], ops: readonly [Op, Op], as: IntegerLanes): Value[] => {
    const both = exchange(
      b,
      vectors.map((vector) => b.bitcast(vector, as)),
      ops,
    ).map((vector) => b.bitcast(vector, type));
    return times(vectors.length / 2, (pair) => merge(both[pair], both[pair + vectors.length / 2]));
  };
  let vectors = halve(type === 'i32' ? halve(rows, ['zipLow', 'zipHigh'], 'i32') : rows, ['zipLow', 'zipHigh'], 'i64');
  while (vectors.length > 1) vectors = halve(vectors, ['evenBlocks', 'oddBlocks'], 'i64');
  return vectors[0];
}

/** Swaps the rows and columns of as many integer vectors as one has lanes. */
export function transposeVectors(b: Builder, rows: readonly Value[]): Value[] {
  const [lanes, { type }] = [rows.length, rows[0]];
  let vectors = rows;
  if (type === 'i32') vectors = exchange(b, vectors, ['zipLow', 'zipHigh']).map((vector) => b.bitcast(vector, 'i64'));
  vectors = exchange(b, vectors, ['zipLow', 'zipHigh']);
  for (let bytes = 16; bytes < b.target.vectorBytes; bytes *= 2)
    vectors = exchange(b, vectors, ['evenBlocks', 'oddBlocks']);
  // The two rounds of zips leave the middle two of every four columns swapped.
  const source = (column: number): number =>
    type === 'i32' ? column - (column % 4) + [0, 2, 1, 3][column % 4] : column;
  return times(lanes, (column) => b.bitcast(vectors[source(column)], type));
}
