/**
 * Quantises a model a layer at a time. The tokens pass through the original and through what has been quantised so far, and each
 * matrix is rounded to give the original's outputs from the inputs that it will really get.
 */
import { paced } from '../../core/pacing.js';
import type { StoredTensor } from '../../io/format.js';
import { tensorError } from '../../io/messages.js';
import type { Weight, Weights } from '../../models/architectures/layers.js';
import type { SchemeTarget } from '../../reports/planning/target.js';
import { zeros } from '../../tensor/creation.js';
import { concat } from '../../tensor/joining.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import { measureChange, type Loss } from '../../tensor/statistics.js';
import type { Tensor } from '../../tensor/tensor.js';
import { advancing, type WatchOptions } from '../progress.js';
import type { Corpus } from './corpus.js';
import type { LayeredModel, Matrix, Operands, State } from './layered.js';
import { Rounder, type Method, type Tokens } from './rounding.js';
import type { Shelf, Shelved } from './shelf.js';

export interface Rounded {
  readonly codes: Shelved<QuantizedTensor>;
  readonly loss: Loss;
  readonly method: Method;
}

export interface Calibrated {
  readonly rounded: ReadonlyMap<StoredTensor, Rounded>;
  /** The mean square of each matrix's inputs, by its name. */
  readonly importance: Map<string, Float32Array>;
}

/** One batch on its way through both models. */
interface Passage {
  readonly isHeldOut: boolean;
  readonly shared: unknown;
  original: Tensor;
  quantized: Tensor;
  /** For each turn of the present block, what the drift is measured against, and the quantised model's operands. */
  references: (Tensor | undefined)[];
  known: (Operands | undefined)[];
}

/** Second moments need no more, and some processors multiply it faster. */
const MOMENTS_DTYPE = 'bfloat16';

export const asRows = (x: Tensor): Tensor => x.reshape([-1, x.shape.at(-1)!]);
export const momentsOf = (left: Tensor, right: Tensor): Tensor => left.transpose().matmul(right, { dtype: 'float32' });

function stepsOf(layered: LayeredModel) {
  const { device } = layered;
  return {
    original: device.compile({}, (_, weights: Weights, state: State, isHead: boolean) => {
      const modules = layered.watch(weights);
      const next = layered.forward(modules, state, isHead);
      const seen = Array.from(modules.seen);
      const squares = seen.map((each) => each && asRows(each.input.mul(each.input)).sum({ axis: 0 }));
      return {
        next: isHead ? undefined : next,
        references: seen.map((each) => each && (each.residual ? each.output : each.input)),
        squares,
      };
    }),
    observe: device.compile(
      {},
      (
        _,
        weights: Weights,
        state: State,
        isHead: boolean,
        known: Passage['known'],
        turn: number,
        reference: Tensor,
      ) => {
        const modules = layered.watch(weights, known);
        layered.forward(modules, state, isHead);
        const { input, residual, output } = modules.seen[turn];
        // A norm follows the sum, so a token's error counts against its size. A few tokens are thousands of times larger.
        const share =
          residual && !process.env.X_FLAT
            ? reference.mul(reference).mean({ axis: -1, keepDims: true }).add(1e-12).rsqrt()
            : 1;
        const [inputs, drifts] = [input, reference.sub(residual ? output : input)].map((each) =>
          asRows(each.mul(share)).to(MOMENTS_DTYPE),
        );
        return { operands: { input: input.to(MOMENTS_DTYPE), residual }, tokens: { inputs, drifts } };
      },
    ),
    accumulate: device.compile(
      {},
      (_, [moments, cross]: Tensor[], { inputs, drifts }: Tokens) => [
        momentsOf(inputs, inputs).add(moments),
        momentsOf(drifts, inputs).add(cross),
      ],
      [0],
    ),
    finish: device.compile({}, (_, weights: Weights, state: State, known: Passage['known']) =>
      layered.forward(layered.watch(weights, known), state, false),
    ),
  };
}

/** From the order that a matrix runs in to that of its file. */
function asStored({ entry }: Matrix, rounded: QuantizedTensor): QuantizedTensor {
  if (!entry.rowOrder) return rounded;
  const places = new Int32Array(rounded.shape[0]);
  entry.rowOrder().forEach((row, place) => (places[row] = place));
  return rounded.take(Array.from(places));
}

/** `targets` has the matrices to round. What they become waits on the shelf. */
export async function calibrate(
  layered: LayeredModel,
  { fitted, heldOut }: Corpus,
  targets: ReadonlyMap<StoredTensor, SchemeTarget>,
  shelf: Shelf,
  options: WatchOptions,
): Promise<Calibrated> {
  const {
    device,
    signal,
    open: { file, model },
  } = layered;
  const [steps, result] = [
    stepsOf(layered),
    { rounded: new Map<StoredTensor, Rounded>(), importance: new Map<string, Float32Array>() },
  ];
  const tokenCount = fitted.flat(2).length;
  const advance = advancing(options, 'calibrate', layered.blocks.flatMap((block) => layered.matrices(block)).length);
  const passages: Passage[] = [];
  {
    const embeddings = await layered.read(undefined);
    for (const batch of [...fitted, ...heldOut]) {
      const [x, shared] = await layered.begin(embeddings, layered.inputsOf(batch));
      passages.push({
        isHeldOut: heldOut.includes(batch),
        shared,
        original: x,
        quantized: x,
        references: [],
        known: [],
      });
    }
  }

  /** Gives the mean squares of each turn's inputs. */
  async function runOriginal(weights: Weights, isHead: boolean): Promise<Tensor[]> {
    const sums: Tensor[] = [];
    for (const passage of passages) {
      signal?.throwIfAborted();
      const { next, references, squares } = await steps.original(weights, [passage.original, passage.shared], isHead);
      Object.assign(passage, { original: next, references, known: [] });
      if (!passage.isHeldOut) squares.forEach((each, turn) => each && (sums[turn] = sums[turn]?.add(each) ?? each));
    }
    return sums.map((sum) => sum.div(tokenCount));
  }

  async function rounderFor(weights: Weights, isHead: boolean, turn: number, importance: Tensor): Promise<Rounder> {
    let sums = [importance.size, model.width].map((rows) => device.settle(zeros([rows, importance.size])));
    const held: Tokens[] = [];
    for (const passage of passages) {
      signal?.throwIfAborted();
      const { quantized, shared, known, references } = passage;
      const { operands, tokens } = await steps.observe(
        weights,
        [quantized, shared],
        isHead,
        [...known],
        turn,
        references[turn]!,
      );
      [known[turn], references[turn]] = [operands, undefined];
      if (passage.isHeldOut) held.push(tokens);
      else sums = await steps.accumulate(sums, tokens);
    }
    const [inputs, drifts] = (['inputs', 'drifts'] as const).map((part) => concat(held.map((each) => each[part])));
    const isOfSum = passages[0].known[turn]!.residual !== undefined;
    return new Rounder(
      { moments: sums[0], crossMoments: sums[1], isOfSum, importance, heldOut: { inputs, drifts } },
      signal,
    );
  }

  async function round(matrix: Matrix, original: Weight, rounder: Rounder): Promise<Weight> {
    const [{ stored, entry }, weight] = [matrix, (original as Tensor).to('float32')];
    const { rounded, method } = await rounder.round(weight, targets.get(stored)!, entry.use === 'table');
    const loss = await paced(signal, () => measureChange(weight, rounded.to('float32')));
    result.rounded.set(stored, { codes: await shelf.keep(asStored(matrix, rounded)), loss, method });
    return device.settle(rounded);
  }

  for (const block of layered.blocks) {
    const [weights, matrices, isHead] = [
      { ...(await layered.read(block)) },
      layered.matrices(block),
      block === undefined,
    ];
    const importances = await runOriginal(weights, isHead);
    for (const turn of new Set(matrices.map((each) => each.turn).sort())) {
      const own = matrices.filter((each) => each.turn === turn);
      if (!importances[turn].isFinite().all().item())
        throw tensorError(
          'DIVERGED',
          file.name,
          own[0].stored.name,
          'gets NaN or Inf as input; the weights before it may be damaged',
        );
      let rounder: Rounder | undefined;
      for (const matrix of own) {
        const { stored, entry } = matrix;
        result.importance.set(stored.name, importances[turn].data as Float32Array);
        if (targets.has(stored)) {
          rounder ??= await rounderFor(weights, isHead, turn, importances[turn]);
          weights[entry.name] = await round(matrix, weights[entry.name], rounder);
        }
        advance(1);
      }
    }
    for (const passage of isHead ? [] : passages) {
      signal?.throwIfAborted();
      passage.quantized = await steps.finish(weights, [passage.quantized, passage.shared], passage.known);
    }
  }
  return result;
}
