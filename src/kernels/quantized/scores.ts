/** Scores each input against each row of a packed matrix, of which no wider copy is made. */
import type { Target } from '../../ir/target.js';
import { clamp, roundUp } from '../../support/numbers.js';
import type { Job } from '../job.js';
import { regionOf } from '../view.js';
import type { Pairing } from './pairing.js';
import { matrixName, matrixRegions, matrixShape, ROW_AXIS, runSizeOf, spanOf } from './reader.js';
import { INPUT_AXIS, ScoreContext, type ScoreOperands } from './score-context.js';
import { streamScores } from './streamed-scores.js';
import { MOST_INPUTS, tileScores, type Tile } from './tiled-scores.js';

const MOST_STREAMED_INPUTS = 2;
/** In multiply-adds, where reading an element counts as so many. */
const [SMALLEST_CHUNK, READING_COST] = [1 << 20, 8];
const CHUNKS_PER_THREAD = 16;

function chooseTile({ vectorRegisters, halfDots }: Target, { hasPartials }: Pairing, inputs: number): Tile {
  if (inputs <= MOST_STREAMED_INPUTS) return { inputs, vectors: 1 };
  if (vectorRegisters < 32) return { inputs: hasPartials && !halfDots ? 2 : 4, vectors: 2 };
  return hasPartials || inputs <= 8 ? { inputs: 4, vectors: 3 } : { inputs: 6, vectors: 4 };
}

export function scoresJob(target: Target, operands: ScoreOperands): Job {
  const { matrix, pairing, inputs, output, root, norms, lastBits } = operands;
  const tile = chooseTile(target, pairing, inputs.shape[0]);
  const tileRows = (tile.vectors * target.vectorBytes) / 4;
  const streamed = tile.vectors === 1 && matrix.columns % runSizeOf(matrix) === 0 && lastBits === undefined;
  // A panel of floats should stay in the first-level cache.
  const span = spanOf(matrix, pairing.stepSize === 1 && !streamed ? 256 : 512);
  const variant = [streamed && 'streamed', root && 'root', norms && 'norms', lastBits !== undefined && 'ragged'];
  return {
    name: `scores.${[pairing.name, ...variant.filter(Boolean)].join('.')}.${tile.inputs}x${tile.vectors}.${matrixName(matrix)}`,
    build(b) {
      const context = new ScoreContext(b, operands, span);
      return streamed ? streamScores(context, tile.inputs) : tileScores(context, tile);
    },
    shape: [...matrixShape(matrix), ...inputs.shape],
    regions: [
      ...matrixRegions(matrix, 2),
      regionOf(inputs, [0, 0, 0, inputs.strides[0], 1], 'read'),
      regionOf(output, [1, 0, 0, output.strides[0], 0], 'written'),
      ...(norms ? [regionOf(norms, [0, 0, 0, norms.strides[0], 0], 'read')] : []),
    ],
    plan(shape, threads) {
      const [rows, count] = [shape[ROW_AXIS], shape[INPUT_AXIS]];
      const inputBlock = Math.ceil(count / Math.ceil(count / MOST_INPUTS));
      const work = rows * matrix.columns * (inputBlock + READING_COST);
      const rowBlock = roundUp(
        rows / clamp(Math.floor(work / SMALLEST_CHUNK), 1, CHUNKS_PER_THREAD * threads),
        tileRows,
      );
      return {
        chunks: Math.ceil(rows / rowBlock) * Math.ceil(count / inputBlock),
        scalars: [rowBlock, inputBlock, matrix.columns, lastBits ?? 0],
      };
    },
    cut: {
      bytes: tile.vectors === 1 ? 1 << 19 : 1 << 23,
      shared: true,
      multiple: (axis) => (axis === ROW_AXIS ? tileRows : axis === INPUT_AXIS ? MOST_INPUTS : Infinity),
    },
  };
}
