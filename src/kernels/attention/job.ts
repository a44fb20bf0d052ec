import { product, roundUp } from '../../core/numbers.js';
import { BFLOAT16, FLOAT32 } from '../../formats/dtypes.js';
import type { Layout } from '../../formats/layouts.js';
import type { Builder } from '../../ir/builder.js';
import { floatBits } from '../../ir/expressions.js';
import type { Target } from '../../ir/target.js';
import { chooseMicrokernel, plainMicrokernel } from '../contraction/microkernels.js';
import { chooseTile } from '../contraction/tile.js';
import { mergeAxes, type Job, type Region } from '../job.js';
import { broadcastStrides, regionOf, type View } from '../view.js';
import { buildBackward } from './backward.js';
import { AttentionContext, AXES, REGIONS, SCALARS, type AttentionLayout, type AxisName } from './context.js';
import { buildStreaming } from './streaming.js';
import { buildTiled } from './tiled.js';
import { AttentionTiles, QUERY_BLOCK } from './tiles.js';

/** Non-empty stacks of matrices that broadcast to the output's, in formats of 1 to 4 bytes, with consecutive rows. */
export interface AttentionOperands {
  readonly query: View;
  readonly key: View;
  readonly value: View;
  readonly output: View;
  /** Where the key or the value is the bytes of a scheme. */
  readonly keyBlocks?: Layout;
  readonly valueBlocks?: Layout;
  /** It may repeat along either of its last two axes. */
  readonly mask?: View;
  /** In int64 and not negative, with two last axes of size 1. */
  readonly length?: View;
  readonly causal: boolean;
  readonly scale: number;
  /**
   * Makes it the backward pass, whose output is the queries' gradient. Those of the keys and values are float32, with a
   * first axis more, for the sums of each run of queries.
   */
  readonly backward?: { readonly gradient: View; readonly ofKey: View; readonly ofValue: View };
}

/** The backward pass cuts each head's queries into runs until it has so many pieces for threads to share. */
const FEWEST_BACKWARD_PIECES = 8;

export function backwardRuns(heads: number, queries: number): { runs: number; queriesInRun: number } {
  const queriesInRun = roundUp(queries / Math.ceil(FEWEST_BACKWARD_PIECES / heads), QUERY_BLOCK);
  return { runs: Math.ceil(queries / queriesInRun), queriesInRun };
}

/** Below this many multiply-adds a chunk is not worth waking a thread for. Those of one query cost more each. */
const SMALLEST_CHUNK = { tiled: 1 << 19, streaming: 1 << 16 };

/** Neighbouring heads may share their keys and values, which one thread then reads from memory once for up to so many. */
const NEIGHBOURS = 8;

interface Driver {
  readonly name: string;
  /** How many go into one piece of work. */
  readonly queries: number;
  readonly smallestChunk: number;
  build(b: Builder): void;
}

function chooseDriver(target: Target, layout: AttentionLayout, heads: number, queries: number): Driver {
  const lanes = target.vectorBytes / 4;
  if (4 * queries <= lanes && !layout.gradient)
    return {
      name: 'streaming',
      queries: 1,
      smallestChunk: SMALLEST_CHUNK.streaming,
      build: (b) => buildStreaming(b, layout),
    };
  const formats = [layout.query, layout.key.format, layout.value.format];
  const paired = !layout.gradient && formats.every((format) => format === BFLOAT16);
  const microkernel = paired ? chooseMicrokernel(target, BFLOAT16, BFLOAT16, FLOAT32, true) : plainMicrokernel(FLOAT32);
  const vectors = Math.ceil(queries / lanes);
  // A short sequence takes narrower tiles where the last of the widest would be half empty.
  const tile = chooseTile(target, vectors < 12 && (vectors - 1) % 4 < 2 ? Math.min(vectors, 2) : vectors);
  const tilesOf = (c: AttentionContext): AttentionTiles => new AttentionTiles(c, microkernel, tile);
  return {
    name: `tiled${tile.rows}x${tile.vectors}.${microkernel.name}`,
    queries: layout.gradient ? backwardRuns(heads, queries).queriesInRun : QUERY_BLOCK,
    smallestChunk: SMALLEST_CHUNK.tiled,
    build: (b) =>
      AttentionContext.forPieces(b, layout, (c) =>
        layout.gradient ? buildBackward(c, tilesOf) : buildTiled(tilesOf(c)),
      ),
  };
}

export function attentionJob(target: Target, operands: AttentionOperands): Job {
  const { query, key, value, output, mask, length, causal, backward } = operands;
  const rank = output.shape.length;
  const region = (view: View | undefined, own: readonly AxisName[], use: Region['use'] = 'read'): Region => {
    const strides = view ? broadcastStrides(view, rank) : output.shape.map(() => 0);
    const spread = [
      ...strides.slice(0, -2),
      ...AXES.map((axis) => (own.includes(axis) ? strides[rank - 2 + own.indexOf(axis)] : 0)),
    ];
    return view ? regionOf(view, spread, use) : { bits: 0, offset: 0, strides: spread, use };
  };
  const sumsOfRuns = (view: View | undefined, columns: AxisName): Region => {
    const own = region(
      view && { ...view, shape: view.shape.slice(1), strides: view.strides.slice(1) },
      ['keys', columns],
      'written',
    );
    return { ...own, strides: own.strides.with(-1, view?.strides[0] ?? 0) };
  };
  const [[queries, width], [keys, keyRow]] = [backward?.gradient ?? output, key].map(({ shape }) => shape.slice(-2));
  const depth = query.shape.at(-1)!;
  const { shape, regions } = mergeAxes(
    [
      ...output.shape.slice(0, -2),
      queries,
      keys,
      depth,
      width,
      keyRow,
      value.shape.at(-1)!,
      backward?.ofKey.shape[0] ?? 1,
    ],
    [
      region(query, ['queries', 'depth']),
      region(key, ['keys', 'keyRow']),
      region(value, ['keys', 'valueRow']),
      region(output, ['queries', backward ? 'depth' : 'width'], 'written'),
      region(mask, ['queries', 'keys']),
      region(length, []),
      region(backward?.gradient, ['queries', 'width']),
      sumsOfRuns(backward?.ofKey, 'depth'),
      sumsOfRuns(backward?.ofValue, 'width'),
    ],
    AXES.length,
  );
  const batchRank = shape.length - AXES.length;
  const [sameForQueries, sameForKeys] = regions[REGIONS.indexOf('mask')].strides
    .slice(batchRank)
    .map((stride) => stride === 0);
  const layout: AttentionLayout = {
    batchRank,
    query: query.format,
    key: { format: key.format, blocks: operands.keyBlocks },
    value: { format: value.format, blocks: operands.valueBlocks },
    output: output.format,
    gradient: backward?.gradient.format,
    mask: mask && { format: mask.format, sameForQueries, sameForKeys },
    hasLength: length !== undefined,
    causal,
  };
  const driver = chooseDriver(target, layout, product(output.shape.slice(0, -2)), queries);
  const traits = [
    ...[query.format, operands.keyBlocks ?? key.format, operands.valueBlocks ?? value.format, output.format].map(
      ({ name }) => name,
    ),
    mask && `mask:${mask.format.name}:${Number(sameForQueries)}${Number(sameForKeys)}`,
    length && 'length',
    causal && 'causal',
    backward && `backward:${backward.gradient.format.name}`,
  ];
  return {
    name: `attention.${driver.name},${traits.filter(Boolean).join()},rank${batchRank}`,
    build: driver.build,
    shape,
    regions,
    plan(box, threads) {
      const pieces = product(box.slice(0, batchRank)) * Math.ceil(queries / driver.queries);
      const worthwhile = Math.ceil(driver.smallestChunk / (Math.min(queries, driver.queries) * keys * (depth + width)));
      const inChunk = Math.max(
        worthwhile,
        driver.queries === 1 ? Math.min(Math.ceil(pieces / threads), NEIGHBOURS) : 1,
      );
      const scale = Number(floatBits('f32', operands.scale));
      const scalars = { piecesInChunk: inChunk, pieces, queriesInPiece: driver.queries, scale };
      return { chunks: Math.ceil(pieces / inChunk), scalars: SCALARS.map((name) => scalars[name]) };
    },
    timeVaries: length !== undefined,
    cut: { bytes: 1 << 23, shared: driver.queries > 1, multiple: (axis) => (axis < batchRank ? 1 : Infinity) },
  };
}
