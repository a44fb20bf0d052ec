/** A model whose weights are read a layer at a time, and whose products can be watched. */
import { times } from '../../core/numbers.js';
import type { StoredTensor } from '../../io/format.js';
import { decoderStages, logitsOf } from '../../models/architectures/decoder.js';
import { encoderStages } from '../../models/architectures/encoder.js';
import { Modules, type Stages, type Weights } from '../../models/architectures/layers.js';
import { listWeights, type WeightEntry } from '../../models/architectures/weight-list.js';
import { inputsOf } from '../../models/batches.js';
import { deviceFor } from '../../models/device.js';
import type { OpenModel } from '../../models/opening.js';
import { match, readWeight } from '../../models/weights.js';
import { tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';

/** Sequences of one length. */
export type Batch = readonly (readonly number[])[];

/** What passes from layer to layer, and what each needs beside it. */
export type State = [x: Tensor, shared: unknown];

/** The products of a layer in the order that they run, with those that share an input together. The last is the head's. */
const TURNS = [
  ['attn_qkv', 'attn_q', 'attn_k', 'attn_v'],
  ['attn_output'],
  ['ffn_gate', 'ffn_up'],
  ['ffn_down'],
  ['output', 'token_embd'],
];

export interface Matrix {
  readonly entry: WeightEntry;
  readonly stored: StoredTensor;
  /** Its place in `TURNS`. */
  readonly turn: number;
}

export interface Operands {
  readonly input: Tensor;
  readonly residual?: Tensor;
}

/** Records each turn's operands. Where they are `known`, those are used, and compiling leaves out what led to them. */
export class Watched extends Modules {
  readonly seen: (Operands & { output: Tensor })[] = [];

  /** Inputs are rounded to int8 for quantised weights, as llama.cpp rounds them. */
  constructor(
    weights: Weights,
    eps: number,
    private readonly known: readonly (Operands | undefined)[] = [],
  ) {
    super(weights, { int8: true, bfloat16: false }, eps);
  }

  override dense(module: string, x: Tensor, added?: Tensor): Tensor {
    const turn = TURNS.findIndex((modules) => modules.includes(module));
    const { input = x, residual = added } = this.known[turn] ?? {};
    const output = super.dense(module, input, residual);
    this.seen[turn] = { input, residual, output };
    return output;
  }
}

/** A block is a layer by its number, or else the weights of no layer, which hold the embeddings and the head. */
export type Block = number | undefined;

export class LayeredModel {
  readonly device = deviceFor();
  readonly isDecoder: boolean;
  readonly stages: Stages<Tensor[], unknown>;
  readonly #matched: [WeightEntry, StoredTensor][];

  constructor(
    readonly open: OpenModel,
    readonly signal?: AbortSignal,
  ) {
    const { file, architecture, model, isGguf } = open;
    this.isDecoder = architecture.family === 'decoder';
    this.stages = (this.isDecoder ? decoderStages(model) : encoderStages(model)) as Stages<never, never> as Stages<
      Tensor[],
      unknown
    >;
    this.#matched = match(file, listWeights(open, isGguf, false), {
      prefix: isGguf ? '' : architecture.prefix,
      unused: architecture.unused,
    });
  }

  /** In the order that they run. */
  get blocks(): Block[] {
    return [...times(this.open.model.layers, (layer) => layer), ...(this.isDecoder ? [undefined] : [])];
  }

  /** The table with a row for each token. */
  get table(): Omit<Matrix, 'turn'> {
    const [entry, stored] = this.#matched.find(([{ use }]) => use === 'table')!;
    return { entry, stored };
  }

  /** Those that a block multiplies by. A table is the head's if there is no other. */
  matrices(block: Block): Matrix[] {
    const own = this.#matched.filter(([{ layer, use }]) => layer === block && use === 'matrix');
    const pairs = own.length > 0 ? own : [[this.table.entry, this.table.stored] as const];
    return pairs.map(([entry, stored]) => ({
      entry,
      stored,
      turn: TURNS.findIndex((each) => each.includes(entry.name.replace(/\.weight$/, ''))),
    }));
  }

  /** In `dtype`, or else as floats of the width that they are stored in. */
  async read(block: Block, dtype?: string): Promise<Weights> {
    const weights: Record<string, Weights[string]> = {};
    for (const [entry, stored] of this.#matched.filter(([{ layer }]) => layer === block)) {
      const options = { dtype: dtype ?? (stored.quantization && 'float32'), signal: this.signal };
      weights[entry.name] = this.device.settle(await readWeight(this.open.file.name, entry, stored, options));
    }
    return weights;
  }

  watch(weights: Weights, known?: readonly (Operands | undefined)[]): Watched {
    return new Watched(weights, this.open.model.eps, known);
  }

  /** What `stages.begin` takes. */
  inputsOf(batch: Batch, at = 0): Tensor[] {
    const shape = [batch.length, batch[0].length];
    if (!this.isDecoder)
      return inputsOf(
        this.open.model,
        batch.map((ids) => ({ ids: [...ids] })),
        shape,
        0,
      );
    return [tensor(Int32Array.from(batch.flat()), { shape }), tensor(Int32Array.of(at), { shape: [] })];
  }

  readonly begin = this.device.compile({}, (_, weights: Weights, inputs: Tensor[]): State =>
    this.stages.begin(this.watch(weights), ...inputs),
  );

  /** The next layer's input, or the logits. */
  forward(modules: Modules, [x, shared]: State, isHead: boolean): Tensor {
    return isHead ? logitsOf(this.open.model, modules, x) : this.stages.layer(modules, x, shared)[0];
  }
}
