/**
 * Measures how much an error in each weight changes a model's output. A small error e costs ½·F·e² in KL divergence, where F, the
 * Fisher information, is the mean squared gradient under labels that the model draws itself. For an encoder, the gradient is of a
 * random projection of its vectors, and the cost is in their squared distance.
 */
import type { StoredTensor } from '../../io/format.js';
import { advancing, type TaskOptions } from '../../io/progress.js';
import type { Weights } from '../../models/architectures/layers.js';
import { pooled } from '../../models/pooling.js';
import { full, tensor, zeros } from '../../tensor/creation.js';
import { concat } from '../../tensor/joining.js';
import { categorical, randn } from '../../tensor/random.js';
import type { Tensor } from '../../tensor/tensor.js';
import { valueAndGrad } from '../../tensor/transforms.js';
import { diagonalOf, Hessian } from './hessian.js';
import { inputMomentsOf, inputRoundingOf, inputsOf, type Inputs } from './inputs.js';
import type { Batch, Block, LayeredModel, Matrix, State } from './layered.js';
import { asRows } from './moments.js';
import { TIED_DAMPING, USUAL_DAMPING } from './rounding.js';
import { withShelf, type Shelved } from './shelf.js';

/** F for a matrix, taken to be a row's share of it times a column's sum. */
export interface Sensitivity {
  /** In any unit, and in the order that the matrix runs in. */
  readonly rows: Tensor;
  /** With what error compensation leaves of each. */
  readonly columns: Tensor;
  /** By a type's block size, what rounding the inputs to int8 in such blocks costs for each squared weight of a row. */
  readonly inputRounding?: ReadonlyMap<number, number>;
}

/** Is given each matrix as it runs, in floats. */
export type Visitor = (stored: StoredTensor, weight: Tensor, sensitivity: Sensitivity) => Promise<void>;

/** A vocabulary's logits are large, so the head takes this many tokens at a time. */
const HEAD_TOKENS = 128;
const USUAL_GROUP = 32;

const squared = (x: Tensor): Tensor => x.mul(x);
const seedOf = (count: number): Tensor => tensor(Int32Array.of(count), { shape: [] });

function addTo(sums: Tensor[], more: readonly (Tensor | undefined)[]): void {
  more.forEach((each, at) => each && (sums[at] = sums[at]?.add(each) ?? each));
}

interface Steps {
  forward(weights: Weights, state: State): Promise<Tensor>;
  /** The sums are the logits' variances, and then the head's `Inputs`. */
  fromLogits(weights: Weights, x: Tensor, seed: Tensor): Promise<{ gradient: Tensor; sums: Tensor[] }>;
  fromVectors(x: Tensor, seed: Tensor): Promise<Tensor>;
  /** The inputs are by turn, and the sums of squared gradients by matrix. */
  backward(
    weights: Weights,
    matrices: Record<string, Tensor>,
    state: State,
    later: Tensor,
  ): Promise<{ gradient: Tensor; seen: Inputs[]; rows: Tensor[]; columns: Tensor[] }>;
}

function stepsOf(layered: LayeredModel): Steps {
  const { device } = layered;
  return {
    forward: device.compile({}, (_, weights: Weights, state: State) =>
      layered.forward(layered.watch(weights), state, false),
    ),
    fromLogits: device.compile({}, (_, weights: Weights, given: Tensor, seed: Tensor) => {
      const [[, ...sums], gradient] = valueAndGrad((x: Tensor) => {
        const modules = layered.watch(weights);
        const logs = layered.forward(modules, [x, undefined], true).logSoftmax();
        const [labels, chances] = [categorical(logs, { seed }).reshape([-1, 1]), logs.stopGradient().exp()];
        const { input } = modules.seen.at(-1)!;
        return [
          logs.gather(labels, { axis: 1 }).sum(),
          chances.sub(squared(chances)).sum({ axis: 0 }),
          ...inputsOf(input),
        ];
      })(given);
      return { gradient, sums };
    }),
    fromVectors: device.compile({}, (_, given: Tensor, seed: Tensor) => {
      const [texts, tokens] = given.shape;
      const [lengths, none] = [full([texts], tokens, { dtype: 'int32' }), zeros([1], { dtype: 'int32' })];
      return valueAndGrad((x: Tensor) => {
        const vectors = concat(pooled(['mean', 'cls'], x, lengths, none)).normalize();
        return vectors.mul(randn(vectors.shape, { seed })).sum();
      })(given)[1];
    }),
    backward: device.compile(
      {},
      (_, weights: Weights, matrices: Record<string, Tensor>, [given, shared]: State, later: Tensor) => {
        const [[, seen], gradients] = valueAndGrad(
          ({ x, own }: { x: Tensor; own: typeof matrices }): [Tensor, Inputs[]] => {
            const modules = layered.watch({ ...weights, ...own });
            const loss = layered.forward(modules, [x, shared], false).mul(later).sum();
            return [loss, modules.seen.map(({ input }) => inputsOf(input))];
          },
        )({ x: given, own: matrices });
        const squares = Object.values(gradients.own).map(squared);
        return {
          gradient: gradients.x,
          seen,
          rows: squares.map((each) => each.sum({ axis: 1 })),
          columns: squares.map((each) => each.sum({ axis: 0 })),
        };
      },
    ),
  };
}

/** Goes forward with each layer's inputs put on a shelf, and then backward. */
export function measureSensitivity(
  layered: LayeredModel,
  batches: readonly Batch[],
  visit: Visitor,
  options: TaskOptions,
): Promise<void> {
  const {
    signal,
    device,
    table,
    open: { model },
  } = layered;
  const [steps, layers] = [stepsOf(layered), layered.blocks.filter((block) => block !== undefined)];
  // A step backward takes about four times as long.
  const advance = advancing(options, 'measure', 5 * layers.length * batches.length);

  /** Gives the gradients of the last layer's outputs, and what the head is sensitive to. */
  async function fromOutputs(
    weights: Weights,
    states: readonly State[],
  ): Promise<{ gradients: Tensor[]; head: Tensor[] }> {
    const [gradients, head]: Tensor[][] = [[], []];
    let draws = 0;
    for (const [x] of states) {
      const parts: Tensor[] = [];
      for (let first = 0; layered.isDecoder && first < asRows(x).shape[0]; first += HEAD_TOKENS) {
        signal?.throwIfAborted();
        const { gradient, sums } = await steps.fromLogits(
          weights,
          asRows(x).slice(first, first + HEAD_TOKENS),
          seedOf(draws++),
        );
        parts.push(gradient);
        addTo(head, sums);
      }
      gradients.push(
        layered.isDecoder ? device.settle(concat(parts).reshape(x.shape)) : await steps.fromVectors(x, seedOf(draws++)),
      );
    }
    return { gradients, head };
  }

  async function backThrough(
    block: Block,
    inputs: readonly Shelved<Tensor>[],
    states: readonly State[],
    gradients: Tensor[],
  ): Promise<void> {
    const [weights, matrices] = [await layered.read(block, 'float32'), layered.matrices(block)];
    const own = Object.fromEntries(matrices.map(({ entry: { name } }) => [name, weights[name] as Tensor]));
    const [seen, rows, columns]: [Tensor[][], Tensor[], Tensor[]] = [[], [], []];
    for (const [at, [, shared]] of states.entries()) {
      const result = await steps.backward(weights, own, [device.settle(await inputs[at]()), shared], gradients[at]);
      gradients[at] = result.gradient;
      result.seen.forEach((each, turn) => addTo((seen[turn] ??= []), each));
      addTo(rows, result.rows);
      addTo(columns, result.columns);
      advance(4);
    }
    const hessians = seen.map((each) => new Hessian(inputMomentsOf(each), USUAL_DAMPING, signal));
    for (const [at, { stored, entry, turn }] of matrices.entries())
      await visit(stored, own[entry.name], {
        rows: rows[at],
        columns: columns[at].mul(await hessians[turn].sharesLeft(USUAL_GROUP)),
        inputRounding: inputRoundingOf(seen[turn], columns[at]),
      });
  }

  /** A table's error meets the first layer's gradient, and the head's inputs too where it serves as both. */
  async function visitEnds(
    weights: Weights,
    gradients: readonly Tensor[],
    [variances, ...seen]: readonly Tensor[],
  ): Promise<void> {
    const squares = squared(concat(gradients.map(asRows)));
    const rows = zeros([model.vocabulary]).scatterAdd(batches.flat(2), squares.sum({ axis: 1 }));
    const found = new Map<StoredTensor, Omit<Matrix, 'turn'> & Sensitivity>([
      [table.stored, { ...table, rows, columns: squares.sum({ axis: 0 }) }],
    ]);
    if (layered.isDecoder) {
      const [head] = layered.matrices(undefined);
      const [lookup, moments] = [found.get(head.stored), inputMomentsOf(seen)];
      const left = await new Hessian(moments, lookup ? TIED_DAMPING : USUAL_DAMPING, signal).sharesLeft(USUAL_GROUP);
      const whole = diagonalOf(moments).mul(variances.sum().div(squares.shape[0]));
      const columns = whole.mulAdd(left, lookup?.columns ?? 0);
      found.set(head.stored, { ...head, rows: variances, columns, inputRounding: inputRoundingOf(seen, whole) });
    }
    for (const { stored, entry, ...sensitivity } of found.values())
      await visit(stored, weights[entry.name] as Tensor, sensitivity);
  }

  return withShelf(async (shelf) => {
    const [ends, states, inputs] = [await layered.read(undefined), [] as State[], [] as Shelved<Tensor>[][]];
    for (const batch of batches) states.push(await layered.begin(ends, layered.inputsOf(batch)));
    for (const block of layers) {
      const weights = await layered.read(block);
      inputs[block] = [];
      for (const state of states) {
        inputs[block].push(await shelf.keep(state[0]));
        state[0] = await steps.forward(weights, state);
        advance(1);
      }
    }
    const { gradients, head } = await fromOutputs(ends, states);
    for (const block of layers.toReversed()) await backThrough(block, inputs[block], states, gradients);
    await visitEnds(ends, gradients, head);
  });
}
