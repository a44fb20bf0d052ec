/** Batches of tokens on their way through the original model and the quantised one, a block at a time. */
import type { Weights } from '../../models/architectures/layers.js';
import { concat } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Corpus } from './corpus.js';
import type { LayeredModel, Operands, State } from './layered.js';
import { asRows, MOMENTS_DTYPE, momentsOf, stripsOf, wholeOf } from './moments.js';
import type { Observed, Tokens } from './rounding.js';

type ByTurn<T> = (T | undefined)[];

interface Passage {
  readonly isHeldOut: boolean;
  readonly shared: unknown;
  original: Tensor;
  quantized: Tensor;
  /** What the drift is measured against. */
  references: ByTurn<Tensor>;
  /** The quantised model's operands in this block, and in the one before. */
  known: ByTurn<Operands>;
  stale: ByTurn<Operands>;
}

/** What a turn is observed with. */
type View = [weights: Weights, state: State, isHead: boolean, known: ByTurn<Operands>, turn: number, reference: Tensor];

/**
 * The first argument of each step is spent tensors, whose memory its results take. Left to the collector, they would cost a fifth
 * of the time.
 */
interface Steps {
  original(
    spent: unknown,
    weights: Weights,
    state: State,
    isHead: boolean,
  ): Promise<{ next?: Tensor; references: ByTurn<Tensor>; squares: ByTurn<Tensor> }>;
  observe(spent: unknown, view: View): Promise<{ operands: Operands; tokens: Tokens }>;
  /** The sums are the cross moments, and then the strips. */
  accumulate(spent: unknown, view: View, sums?: Tensor[]): Promise<{ operands: Operands; sums: Tensor[] }>;
  finish(spent: unknown, weights: Weights, state: State, known: ByTurn<Operands>): Promise<Tensor>;
}

function stepsOf(layered: LayeredModel): Steps {
  const step = <Args extends unknown[], Result>(
    fn: (...args: Args) => Result,
  ): ((spent: unknown, ...args: Args) => Promise<Result>) =>
    layered.device.compile({}, (_, _spent: unknown, ...args: Args) => fn(...args), [0]);

  function observe([weights, state, isHead, known, turn, reference]: View): { operands: Operands; tokens: Tokens } {
    const modules = layered.watch(weights, known);
    layered.forward(modules, state, isHead);
    const { input, residual, output } = modules.seen[turn];
    // A norm follows the sum, so a token's error counts against its size. A few tokens are thousands of times larger.
    const share = residual ? reference.mul(reference).mean({ axis: -1, keepDims: true }).add(1e-12).rsqrt() : 1;
    const [inputs, drifts] = [input, reference.sub(residual ? output : input)].map((each) =>
      asRows(each.mul(share).to(MOMENTS_DTYPE)),
    );
    const operands = { input: input.to(MOMENTS_DTYPE), residual: residual === state[0] ? undefined : residual };
    return { operands, tokens: { inputs, drifts, isOfSum: residual !== undefined } };
  }

  return {
    original: step((weights: Weights, state: State, isHead: boolean) => {
      const modules = layered.watch(weights);
      const next = layered.forward(modules, state, isHead);
      const seen = Array.from(modules.seen);
      const references = seen.map((each) => each && (each.residual ? each.output : each.input));
      return {
        // None may share memory with what is spent before it.
        references: references.map((each) =>
          each === next ? undefined : each === state[0] ? each.to(each.dtype) : each,
        ),
        next: isHead ? undefined : next,
        squares: seen.map((each) => each && asRows(each.input.mul(each.input)).sum({ axis: 0 })),
      };
    }),
    observe: step(observe),
    accumulate: step((view: View, sums?: Tensor[]) => {
      const { operands, tokens } = observe(view);
      const own = [momentsOf(tokens.drifts, tokens.inputs), ...stripsOf(tokens.inputs)];
      return { operands, sums: own.map((each, at) => (sums ? each.add(sums[at]) : each)) };
    }),
    finish: step((weights: Weights, state: State, known: ByTurn<Operands>) =>
      layered.forward(layered.watch(weights, known), state, false),
    ),
  };
}

export class Passages {
  readonly #steps: Steps;
  /** A block's input that no passage needs any more. */
  #spent?: Tensor;

  private constructor(
    private readonly layered: LayeredModel,
    private readonly all: readonly Passage[],
    private readonly fittedTokens: number,
  ) {
    this.#steps = stepsOf(layered);
  }

  static async of(layered: LayeredModel, { fitted, heldOut }: Corpus): Promise<Passages> {
    const [embeddings, all] = [await layered.read(undefined), [] as Passage[]];
    for (const batch of [...fitted, ...heldOut]) {
      const inputs = layered.inputsOf(batch);
      // Each model's is overwritten in its own time.
      const [[original, shared], [quantized]] = [
        await layered.begin(embeddings, inputs),
        await layered.begin(embeddings, inputs),
      ];
      all.push({
        isHeldOut: heldOut.includes(batch),
        shared,
        original,
        quantized,
        references: [],
        known: [],
        stale: [],
      });
    }
    return new Passages(layered, all, fitted.flat(2).length);
  }

  /** Takes the original through a block, and gives the mean squares of each turn's inputs. */
  async enter(weights: Weights, isHead: boolean): Promise<Tensor[]> {
    const sums: Tensor[] = [];
    for (const passage of this.#each()) {
      const { original, shared, known } = passage;
      const { next, references, squares } = await this.#steps.original(
        [passage.references, this.#spent],
        weights,
        [original, shared],
        isHead,
      );
      Object.assign(passage, { original: next, references, known: [], stale: known });
      this.#spent = original;
      if (!passage.isHeldOut) squares.forEach((each, turn) => each && (sums[turn] = sums[turn]?.add(each) ?? each));
    }
    return sums.map((sum) => sum.div(this.fittedTokens));
  }

  /** Takes the quantised model up to a turn's products, with the weights as they now are. */
  async observe(weights: Weights, isHead: boolean, turn: number): Promise<Omit<Observed, 'importance'>> {
    const held: Tokens[] = [];
    let [sums, spent]: (Tensor[] | undefined)[] = [];
    for (const { isHeldOut, original, quantized, shared, references, known, stale } of this.#each()) {
      // A decoder's last sum is its next input.
      const view: View = [weights, [quantized, shared], isHead, [...known], turn, references[turn] ?? original];
      if (isHeldOut) {
        const { operands, tokens } = await this.#steps.observe(stale[turn], view);
        known[turn] = operands;
        held.push(tokens);
      } else {
        const result = await this.#steps.accumulate([stale[turn], spent], view, sums);
        [known[turn], sums, spent] = [result.operands, result.sums, sums];
      }
      stale[turn] = undefined;
    }
    const [inputs, drifts] = (['inputs', 'drifts'] as const).map((part) => concat(held.map((each) => each[part])));
    return { moments: wholeOf(sums!.slice(1)), crossMoments: sums![0], heldOut: { ...held[0], inputs, drifts } };
  }

  /** Takes the quantised model to the end of a layer. */
  async leave(weights: Weights): Promise<void> {
    for (const passage of this.#each()) {
      const { quantized, shared, known } = passage;
      passage.quantized = await this.#steps.finish(this.#spent, weights, [quantized, shared], known);
      this.#spent = quantized;
    }
  }

  *#each(): Generator<Passage> {
    for (const passage of this.all) {
      this.layered.signal?.throwIfAborted();
      yield passage;
    }
  }
}
