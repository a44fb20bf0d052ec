import { FLOAT32 } from '../formats/dtypes.js';
import type { Expressions } from '../ir/expressions.js';
import type { Value } from '../ir/nodes.js';
import { randomWords, standardGumbel, standardNormal, STREAMS, unitUniform, type Words } from '../kernels/random.js';
import type { MapOp } from './op.js';

/** Its inputs are the words of the seed and of the index, which give it its shape. */
function distribution(name: keyof typeof STREAMS, draw: (b: Expressions, words: Words) => Value): MapOp<undefined> {
  return {
    kind: 'map',
    name,
    infer: (inputs) => ({ format: FLOAT32, shape: inputs.at(-1)!.shape }),
    term: (args) => ({
      kind: 'map',
      name,
      format: FLOAT32,
      args,
      lanes: (b, words) =>
        draw(
          b,
          randomWords(
            b,
            words.map(({ value }) => value),
            STREAMS[name],
          ),
        ),
    }),
  };
}

export const normal = distribution('normal', standardNormal);
export const uniform = distribution('uniform', unitUniform);
export const mask = distribution('mask', unitUniform);
export const gumbel = distribution('categorical', standardGumbel);
