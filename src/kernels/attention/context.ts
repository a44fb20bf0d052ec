/**
 * What the attention kernels share. Each goes through the keys a block at a time and keeps, for each query, the highest
 * score so far, the total of the weights, and the weighted sum of the values. When a higher score turns up, the last two
 * are scaled down to match it. So no more than one block of scores ever exists.
 */
import { FLOAT32, INT64 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { convert } from '../codecs/convert.js';
import { decode } from '../codecs/decode.js';
import { Frame } from '../frame.js';
import { codeBytes, rowReader, writeRow } from '../fused/row.js';
import type { Rows } from './rows.js';

/**
 * The regions, in order. A job that lacks one has an empty region in its place. The last three are for the backward pass,
 * whose `output` is the queries' gradient.
 */
export const REGIONS = ['query', 'key', 'value', 'output', 'mask', 'length', 'gradient', 'ofKey', 'ofValue'] as const;
export type RegionName = (typeof REGIONS)[number];

/** The axes of the index space after the batch's. `keyRow` and `valueRow` count stored elements, and `runs` those of queries. */
export const AXES = ['queries', 'keys', 'depth', 'width', 'keyRow', 'valueRow', 'runs'] as const;
export type AxisName = (typeof AXES)[number];

/** The longest query, key or value that the kernels' scratch memory holds. */
export const LONGEST_ROW = 512;

export interface AttentionLayout {
  readonly batchRank: number;
  readonly query: Format;
  readonly key: Rows;
  readonly value: Rows;
  readonly output: Format;
  /** That of the result's gradient, in the backward pass. */
  readonly gradient?: Format;
  readonly mask?: { readonly format: Format; readonly sameForQueries: boolean; readonly sameForKeys: boolean };
  readonly hasLength: boolean;
  readonly causal: boolean;
}

/** The highest score starts here and not at -Inf, so that a masked score less it is -Inf and not NaN. */
export const LOWEST_SCORE = -FLOAT32.max;

/** The numbers that a kernel takes at run time. The scale is a float32's bits. */
export const SCALARS = ['piecesInChunk', 'pieces', 'queriesInPiece', 'scale'] as const;

/** One piece of work: a run of the queries of one head. */
export class AttentionContext {
  readonly #corners: Value[];
  readonly #unitBytes: number[];
  readonly #length: Value;
  /** How many keys its first query sees, if attention is causal. It may be negative. */
  readonly firstSees: Value;

  /** Builds `body` for each piece of the chunk. */
  static forPieces(b: Builder, layout: AttentionLayout, body: (c: AttentionContext) => void): void {
    const frame = new Frame(b, layout.batchRank + AXES.length, REGIONS.length);
    const scalar = (name: (typeof SCALARS)[number]): Value => frame.scalar(SCALARS.indexOf(name));
    // Later queries see more keys. They go first, so that the threads end together.
    const end = b.sub(scalar('pieces'), b.mul(b.chunk, scalar('piecesInChunk')));
    b.loop(b.max(b.sub(end, scalar('piecesInChunk')), 0), end, 1, (piece) => {
      const { indices, counts } = frame.block(piece, [scalar('queriesInPiece')], layout.batchRank + 1);
      body(new AttentionContext(b, layout, frame, indices, counts[0]));
    });
  }

  private constructor(
    readonly b: Builder,
    readonly layout: AttentionLayout,
    private readonly frame: Frame,
    private readonly indices: readonly Value[],
    /** How many queries it has. */
    readonly queries: Value,
  ) {
    const { query, key, value, output, mask, gradient = FLOAT32, hasLength } = layout;
    const formats = [
      query,
      key.format,
      value.format,
      output,
      mask?.format ?? FLOAT32,
      INT64,
      gradient,
      FLOAT32,
      FLOAT32,
    ];
    this.#unitBytes = formats.map(codeBytes);
    this.#corners = this.#unitBytes.map((bytes, region) =>
      b.advance(frame.address(region), frame.element(region, indices), bytes),
    );
    this.#length = hasLength ? b.min(b.loadInt(this.row('length', 0)), this.size('keys')) : this.size('keys');
    this.firstSees = b.add(b.sub(b.add(this.#length, indices.at(-1)!), this.size('queries')), 1);
  }

  /** Builds `body` for each block of so many of its queries. */
  forBlocks(queries: number, body: (block: AttentionContext) => void): void {
    const { b, layout, frame, indices } = this;
    b.loop(0, this.queries, queries, (first) => {
      const own = indices.with(-1, b.add(indices.at(-1)!, first));
      body(new AttentionContext(b, layout, frame, own, b.min(b.sub(this.queries, first), queries)));
    });
  }

  /** A key's row of the sums that belong to this run of queries alone. */
  ownRow(name: 'ofKey' | 'ofValue', key: Value): Value {
    const { b, frame } = this;
    const run = b.div(this.indices.at(-1)!, frame.scalar(SCALARS.indexOf('queriesInPiece')));
    const stride = frame.stride(REGIONS.indexOf(name), this.layout.batchRank + AXES.indexOf('runs'));
    return b.advance(this.row(name, key), b.mul(run, stride), 4);
  }

  size(axis: AxisName): Value {
    return this.frame.size(this.layout.batchRank + AXES.indexOf(axis));
  }

  scale(): Value {
    return this.b.bitcast(this.b.splat(this.frame.scalar(SCALARS.indexOf('scale')), 'i32'), 'f32');
  }

  /** How many keys are seen by any of the first so many queries. */
  keysSeenBy(queries: Value | number): Value {
    const { b } = this;
    return this.layout.causal ? b.max(b.add(b.add(this.firstSees, queries), -1), 0) : this.#length;
  }

  /** The bytes from one row of a region to the next. */
  pitch(name: RegionName): Value {
    const [region, axis] = [
      REGIONS.indexOf(name),
      AXES.indexOf(['key', 'value', 'ofKey', 'ofValue'].includes(name) ? 'keys' : 'queries'),
    ];
    return this.b.mul(this.frame.stride(region, this.layout.batchRank + axis), this.#unitBytes[region]);
  }

  row(name: RegionName, index: Value | number): Value {
    return this.b.advance(this.#corners[REGIONS.indexOf(name)], this.pitch(name), index);
  }

  /** The codes of a query's mask, for a vector of keys. */
  maskCodes(query: Value | number, key: Value, left?: Value): Value {
    const { format, sameForKeys } = this.layout.mask!;
    return rowReader(this.b, { format, address: this.row('mask', query), repeats: sameForKeys }, 'i32')(key, left);
  }

  masked(scores: Value, codes: Value): Value {
    const { b } = this;
    const { format } = this.layout.mask!;
    return format.kind === 'bool'
      ? b.select(b.eq(codes, 0), -Infinity, scores)
      : b.add(scores, decode(b, format, codes).value);
  }

  /** The mean that a weighted sum stands for, and 0 if no key was seen. */
  normalized(sum: Value, total: Value): Value {
    const { b } = this;
    return b.div(sum, b.select(b.eq(total, 0), 1, total));
  }

  /** Writes a query's output, given its float32 values a vector at a time. */
  writeOutput(query: Value | number, columns: Value, valuesAt: (column: Value) => Value): void {
    const { b } = this;
    const row = { format: this.layout.output, address: this.row('output', query) };
    b.loopSteps(columns, b.lanes('f32'), (column, left) =>
      writeRow(b, row, 'i32', column, convert(b, { format: FLOAT32, value: valuesAt(column) }, row.format).codes, left),
    );
  }
}
