/** What the forward passes are made of. Values between layers are float32, whatever the weights are. */
import { findScheme } from '../../formats/schemes.js';
import { linear } from '../../tensor/linear.js';
import type { PreparedWeight } from '../../tensor/prepared.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import { MODEL_DTYPES } from '../dtypes.js';
import type { Settings } from '../settings.js';

export type Weight = Tensor | QuantizedTensor | PreparedWeight;

/** By name, such as `attn_q.weight`. */
export type Weights = Readonly<Record<string, Weight>>;

/** What the inputs of a product are rounded to: for quantised weights, and for bfloat16 ones. */
export interface Rounding {
  readonly int8: boolean;
  readonly bfloat16: boolean;
  /** For training: products with either kind of weight read bfloat16 and, inside a layer, give it. Their gradients then do too. */
  readonly isMixed?: boolean;
  /** To judge a file for llama.cpp, which rounds inputs in blocks as long as the weights', where ours always have 32. */
  readonly isLikeLlamaCpp?: boolean;
}

export const PLAIN_DTYPES: readonly string[] = MODEL_DTYPES.filter((name) => !findScheme(name));

/** The eighth root of the normal distribution's tail Φ(-u) is nearly a polynomial, up to `end`. The highest power is first. */
const TAIL = {
  end: 5.5,
  root: [
    3.48769527e-6, -3.88243388e-5, -2.44393577e-5, 0.00159184379, -0.000741489232, -0.0319013409, -0.0914613008,
    0.917004108,
  ],
};

/**
 * Within 3e-7 of `x.gelu()`, in half its instructions. That one also keeps the digits of results near zero, which are lost
 * in the sum that follows here.
 */
function gelu(x: Tensor): Tensor {
  const u = x.abs().minimum(TAIL.end);
  const [first, second, ...rest] = TAIL.root;
  let tail = rest.reduce((sum, coefficient) => sum.mulAdd(u, coefficient), u.mulAdd(first, second));
  for (let power = 1; power < 8; power *= 2) tail = tail.mul(tail);
  return x.relu().sub(u.mul(tail));
}

/** x·(1 + tanh u)/2 is x·sigmoid(2u). */
const geluByTanh = (x: Tensor): Tensor =>
  x.mul(
    x
      .mul(x)
      .mulAdd(0.044715, 1)
      .mul(x)
      .mul(Math.sqrt(8 / Math.PI))
      .sigmoid(),
  );

/** By their names in transformers. */
export const ACTIVATIONS = {
  gelu,
  gelu_new: geluByTanh,
  gelu_pytorch_tanh: geluByTanh,
  gelu_fast: geluByTanh,
  relu: (x) => x.relu(),
  silu: (x) => x.silu(),
  swish: (x) => x.silu(),
  tanh: (x) => x.tanh(),
  sigmoid: (x) => x.sigmoid(),
  linear: (x) => x,
} satisfies Record<string, (x: Tensor) => Tensor>;

export type Activation = keyof typeof ACTIVATIONS;

export function activationOf(config: Settings, key: string, usual: Activation): Activation {
  return config.choice(key, [...new Set([usual, ...(Object.keys(ACTIVATIONS) as Activation[])])]);
}

/** The values in a block of ggml's K types. */
export const LONG_BLOCK = 256;

function roundedInLongBlocks(x: Tensor): Tensor {
  const blocks = x.reshape([-1, LONG_BLOCK]);
  const steps = blocks
    .abs()
    .max({ axis: 1, keepDims: true })
    .div(127)
    .maximum(2 ** -126);
  return blocks.div(steps).round().mul(steps).reshape(x.shape);
}

/** Applies the modules that a set of weights holds. */
export class Modules {
  #last?: { readonly wide: Tensor; readonly narrow: Tensor };

  constructor(
    private readonly weights: Weights,
    private readonly rounding: Rounding,
    private readonly eps: number,
  ) {}

  has(module: string): boolean {
    return `${module}.weight` in this.weights;
  }

  /** The weight of a module that is small, and so in float32. */
  weightOf(module: string): Tensor {
    return this.weights[`${module}.weight`] as Tensor;
  }

  /** `residual` is added to the result, and so is the product of an adapter's factors. */
  dense(module: string, x: Tensor, residual?: Tensor): Tensor {
    const { int8, bfloat16, isMixed, isLikeLlamaCpp } = this.rounding;
    const weight = this.weights[`${module}.weight`];
    const isPacked = !PLAIN_DTYPES.includes(weight.dtype);
    const isNarrow = weight.dtype === 'bfloat16' ? bfloat16 || isMixed : isPacked && isMixed;
    const input = isNarrow ? this.#narrowed(x) : x;
    // Logits may lie far from zero, where bfloat16 is too coarse.
    const dtype = isNarrow && isMixed && /^(attn|ffn)_/.test(module) ? 'bfloat16' : 'float32';
    const isCoarse = isLikeLlamaCpp && findScheme(weight.dtype)?.multiple === LONG_BLOCK;
    const activations = int8 && isPacked && !isCoarse ? 'int8' : undefined;
    let result = linear(isCoarse ? roundedInLongBlocks(x) : input, weight, {
      bias: this.#biasOf(module),
      dtype,
      activations,
    });
    const [a, b] = [this.weights[`${module}.lora_a`], this.weights[`${module}.lora_b`]];
    if (a) {
      const factor = (own: Weight): Weight => (dtype === 'bfloat16' ? (own as Tensor).to(dtype) : own);
      result = linear(linear(input, factor(a)), factor(b)).add(result);
    }
    return residual ? result.add(residual) : result;
  }

  rows(module: string, indices: Tensor): Tensor {
    return (this.weights[`${module}.weight`] as Tensor | QuantizedTensor).take(indices).to('float32');
  }

  layerNorm(module: string, x: Tensor, eps = this.eps): Tensor {
    return x.layerNorm({ weight: this.weightOf(module), bias: this.#biasOf(module), eps });
  }

  rmsNorm(module: string, x: Tensor): Tensor {
    return x.rmsNorm({ weight: this.weightOf(module), eps: this.eps });
  }

  /** The queries, the keys and the values, each `[..., heads, tokens, headSize]`. One product may give them all. */
  project(x: Tensor, { heads, keyHeads, headSize }: Record<'heads' | 'keyHeads' | 'headSize', number>): Tensor[] {
    const byHead = (all: Tensor): Tensor => swapHeads(all.reshape([...x.shape.slice(0, -1), -1, headSize]));
    if (this.has('attn_qkv')) return byHead(this.dense('attn_qkv', x)).split([heads, keyHeads, keyHeads], { axis: -3 });
    return ['attn_q', 'attn_k', 'attn_v'].map((module) => byHead(this.dense(module, x)));
  }

  /** From `[..., heads, tokens, headSize]`, back to the model's width. */
  mergeHeads(mixed: Tensor, residual: Tensor): Tensor {
    const byToken = swapHeads(mixed);
    return this.dense('attn_output', byToken.reshape([...byToken.shape.slice(0, -2), -1]), residual);
  }

  /** Products in a row often have the same input. */
  #narrowed(x: Tensor): Tensor {
    if (x.dtype === 'bfloat16') return x;
    if (this.#last?.wide !== x) this.#last = { wide: x, narrow: x.to('bfloat16') };
    return this.#last.narrow;
  }

  #biasOf(module: string): Tensor | undefined {
    return this.weights[`${module}.bias`] as Tensor | undefined;
  }
}

/** Swaps the two axes before the last. */
function swapHeads(x: Tensor): Tensor {
  const rank = x.shape.length;
  return x.transpose([...x.shape.keys()].toSpliced(-3, 2, rank - 2, rank - 3));
}

/** A forward pass in parts, so that one layer can be compiled for all. `Shared` is what each layer needs beside its input. */
export interface Stages<Inputs extends Tensor[], Shared> {
  begin(modules: Modules, ...inputs: Inputs): [x: Tensor, shared: Shared];
  /** `cache` is the layer's own state, which it gives back updated. */
  layer(modules: Modules, x: Tensor, shared: Shared, cache?: Tensor): [x: Tensor, cache?: Tensor];
}
