/**
 * Has a language model write text to calibrate it on. Each sequence starts at a random token and is drawn at a temperature of 1,
 * so they wander over all that it knows. They go side by side, and each step brings each layer and its cache from the shelf.
 */
import { roundUp, times } from '../../core/numbers.js';
import { advancing, type TaskOptions } from '../../io/progress.js';
import type { Weights } from '../../models/architectures/layers.js';
import { tensor, zeros } from '../../tensor/creation.js';
import { categorical, rand } from '../../tensor/random.js';
import type { Tensor } from '../../tensor/tensor.js';
import { flatten } from '../../tensor/trees.js';
import type { LayeredModel, State } from './layered.js';
import { withShelf } from './shelf.js';

/** Each size of cache is traced once. */
const CACHE_STEP = 32;
const SEED = 1;

export function sampleText(
  layered: LayeredModel,
  count: number,
  length: number,
  options: TaskOptions,
): Promise<number[][]> {
  const { device, stages, open } = layered;
  const { layers, keyHeads, headSize, vocabulary } = open.model;
  const layer = device.compile({}, (_, weights: Weights, [x, shared]: State, earlier: Tensor, at: Tensor) => {
    const [next, cache] = stages.layer(layered.watch(weights), x, shared, earlier.transpose([1, 2, 0, 3]));
    return [next, cache!.take(at, { axis: 2 }).contiguous()];
  });
  const draw = device.compile({}, (_, weights: Weights, state: State, seed: Tensor) =>
    categorical(layered.forward(layered.watch(weights), state, true), { seed }),
  );

  return withShelf(async (shelf) => {
    const advance = advancing(options, 'sample', length);
    const shared = await layered.read(undefined, 'q8_0');
    const cache = device.settle(
      zeros([roundUp(length, CACHE_STEP), count, 2 * keyHeads, headSize], { dtype: 'float16' }),
    );
    const stepBytes = cache.byteLength / cache.shape[0];
    // Layers that are alike share the memory that they are read into.
    const kinds = new Map<string, Weights>();
    const shelved: { weights: Weights; weightsAt: number; cacheAt: number }[] = [];
    for (let block = 0; block < layers; block++) {
      const own = await layered.read(block, 'q8_0');
      const { structure, values } = flatten('convert', own);
      const kind = structure + values.map(({ format }) => format.name).join();
      if (!kinds.has(kind)) kinds.set(kind, own);
      shelved.push({ weights: kinds.get(kind)!, weightsAt: await shelf.put(own), cacheAt: await shelf.put(cache) });
    }

    const starts = rand([count], { seed: SEED, max: vocabulary }).floor().data as Float32Array;
    const opening = open.tokenizer.frame([]).ids.slice(0, 1);
    const sequences = times(count, (row) => [...opening, starts[row]]);
    for (let at = 0; at < length - 1; at++) {
      const inputs = layered.inputsOf(
        sequences.map((ids) => [ids[at]]),
        at,
      );
      const state = await layered.begin(shared, inputs);
      for (const { weights, weightsAt, cacheAt } of shelved) {
        await Promise.all([shelf.fill(weights, weightsAt), shelf.fill(cache.slice(0, at), cacheAt)]);
        const [next, added] = await layer(weights, state, cache.slice(0, roundUp(at + 1, CACHE_STEP)), inputs[1]);
        await shelf.replace(added, cacheAt + at * stepBytes);
        state[0] = next;
      }
      const drawn = (await draw(shared, state, tensor(Int32Array.of(SEED + 1 + at), { shape: [] }))).data as Int32Array;
      sequences.forEach((ids, row) => (ids[at + 1] ??= drawn[row]));
      advance(1);
    }
    return sequences;
  });
}
