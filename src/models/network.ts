/**
 * A model's weights on a device, with its forward pass compiled in two ways. Both trace one layer, which serves for all. A call
 * for each layer can be stopped on the way. One call for the whole saves a little time, so it is for shapes whose calls are short.
 */
import type { Tensor } from '../tensor/tensor.js';
import { withFactors, type Adapter } from './adapters/adapter.js';
import { readAdapter } from './adapters/reading.js';
import type { Hyperparameters } from './architectures/architecture.js';
import { Modules, type Rounding, type Stages, type Weights } from './architectures/layers.js';
import { ggufNameOf, listWeights } from './architectures/weight-list.js';
import { deviceFor, type Device } from './device.js';
import type { OpenModel } from './opening.js';
import type { ModelOptions } from './options.js';
import { loadWeights, type Adapting, type ModelWeights } from './weights.js';

/** What is made of the last layer's output. */
export type Head<Inputs extends Tensor[]> = (modules: Modules, x: Tensor, ...inputs: Inputs) => Tensor;

export interface Pass<Inputs, Name> {
  readonly inputs: Inputs;
  /** Without one, only the caches change. */
  readonly head?: Name;
  /** One for each layer. They are replaced, in this array, by what they become. */
  readonly caches?: Tensor[];
  /** A tensor whose memory the head's values may take. */
  readonly spare?: Tensor;
  readonly isWhole: boolean;
  readonly signal?: AbortSignal;
}

export interface Network<Inputs, Name> {
  readonly device: Device;
  /** The head's values. */
  run(pass: Pass<Inputs, Name>): Promise<Float32Array>;
}

export interface LoadedWeights extends ModelWeights {
  readonly device: Device;
  readonly rounding: Rounding;
  readonly eps: number;
}

function adaptingBy({ factors, replaced }: Adapter, model: Hyperparameters): Adapting {
  return {
    replacementOf: (entry) => replaced.get(ggufNameOf(entry)),
    extended: (weights, layer) => withFactors(weights, model, (name) => factors.get(ggufNameOf({ name, layer }))),
  };
}

/** Reads the weights, and closes the file. */
export async function loadModelWeights(
  open: OpenModel,
  options: ModelOptions,
  withClassifier = false,
  device = deviceFor(options.gpu),
): Promise<LoadedWeights> {
  const { file, isGguf, architecture, model } = open;
  const rounds = (options.activations ?? (options.gpu ? 'float32' : 'int8')) === 'int8';
  const rounding = { int8: rounds, bfloat16: rounds && options.dtype === 'bfloat16' };
  try {
    const naming = { prefix: isGguf ? '' : architecture.prefix, unused: architecture.unused };
    const adapting =
      options.adapter === undefined
        ? undefined
        : adaptingBy(await readAdapter(options.adapter, open, options, withClassifier), model);
    const entries = listWeights(open, isGguf, withClassifier);
    const weights = await loadWeights(file, entries, naming, options, device.settle, adapting);
    return { ...weights, device, rounding, eps: model.eps };
  } finally {
    await file.close();
  }
}

export function networkOf<Inputs extends Tensor[], Shared, Name extends string>(
  { shared: own, layers, device, rounding, eps }: LoadedWeights,
  stages: Stages<Inputs, Shared>,
  heads: Record<Name, Head<Inputs>>,
): Network<Inputs, Name> {
  const over = (weights: Weights): Modules => new Modules(weights, rounding, eps);
  const beginning = (weights: Weights, inputs: Inputs): [Tensor, Shared] => stages.begin(over(weights), ...inputs);
  const middle = (weights: Weights, x: Tensor, shared: Shared, cache?: Tensor): [Tensor, Tensor?] =>
    stages.layer(over(weights), x, shared, cache);
  const ending: (weights: Weights, x: Tensor, inputs: Inputs, head: Name, spare?: Tensor) => Tensor = (
    weights,
    x,
    inputs,
    head,
  ) => heads[head](over(weights), x, ...inputs);

  const whole = device.chain(
    { own, layers },
    (link) => {
      const [first, each, last] = [link(beginning), link(middle, [1, 3]), link(ending, [4])];
      return (weights, inputs: Inputs, head: Name, caches: Tensor[], spare?: Tensor) => {
        const [start, shared] = first(weights.own, inputs);
        let x = start;
        const updated = weights.layers.map((layer, at) => {
          const [next, cache] = each(layer, x, shared, caches[at]);
          x = next;
          return cache;
        });
        return [last(weights.own, x, inputs, head, spare), updated] as const;
      };
    },
    [2, 3],
  );
  const begin = device.compile(own, beginning);
  const layer = device.compile({}, (_, ...args: Parameters<typeof middle>) => middle(...args), [1, 3]);
  const end = device.compile(own, ending);

  async function byLayers({ inputs, head, caches = [], signal }: Pass<Inputs, Name>): Promise<Float32Array> {
    const [first, shared] = await begin(inputs);
    let x = first;
    try {
      for (const [at, weights] of layers.entries()) {
        signal?.throwIfAborted();
        [x, caches[at]] = (await layer(weights, x, shared, caches[at])) as Tensor[];
      }
      return head ? await device.read(await end(x, inputs, head)) : new Float32Array(0);
    } finally {
      device.free([x, ...(Object.values(shared as object) as Tensor[])]);
    }
  }

  return {
    device,
    async run(pass) {
      const { inputs, head, caches = [], spare, isWhole, signal } = pass;
      signal?.throwIfAborted();
      if (!isWhole || !head) return byLayers(pass);
      const [result, updated] = await whole(inputs, head, caches, spare);
      Object.assign(caches, updated);
      return device.read(result);
    },
  };
}
