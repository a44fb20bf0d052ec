/** Operations on a tensor that take a random draw for each element. */
import { checkNumber, readOptions } from '../core/arguments.js';
import { computeFormat, floatingFormat } from '../formats/promotion.js';
import { apply, exactly } from '../ops/apply.js';
import type { MapOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import * as distributions from '../ops/random.js';
import { readNoise } from './arguments.js';
import { composite, type Composite } from './composite.js';
import { seedOf, valueOf, wrap } from './handles.js';
import type { OutOptions, SeedOptions } from './options.js';
import type { RandomOptions } from './random.js';
import { as } from './reductions.js';
import type { Tensor } from './tensor.js';
import { where } from './where.js';

/** A composite whose body gets a float32 draw for each element of a shape, and then its own inputs. */
export function drawing(
  distribution: MapOp<undefined>,
  shape: readonly number[],
  { seed, offset, out }: Partial<RandomOptions>,
  { operation, inputs, settings }: Composite,
  body: (draws: Tensor, ...inputs: Tensor[]) => Tensor,
): Tensor {
  const words = readNoise(operation, seedOf(operation, seed), offset, shape);
  const draw = (): Tensor =>
    composite(
      { operation, inputs: [...words, ...inputs], settings: [distribution.name, ...settings], out },
      (...all) => {
        const draws = apply(
          distribution,
          all.slice(0, words.length).map((word) => valueOf(operation, 'seed', word)),
          undefined,
        );
        return body(wrap(draws), ...all.slice(words.length));
      },
    );
  // A mask only compares its draws, which every device does alike.
  return distribution === distributions.mask ? draw() : exactly(draw);
}

export function dropout(input: Spec, asked: unknown, options: SeedOptions & OutOptions): Tensor {
  const operation = 'dropout';
  const rate = checkNumber(operation, 'the rate', asked, 0, 1);
  const format = floatingFormat(input.format);
  const call = { operation, inputs: [input], settings: [rate] };
  return drawing(
    distributions.mask,
    input.shape,
    readOptions(operation, options, ['seed', 'offset', 'out']),
    call,
    (draws, x) =>
      as(where(draws.lt(rate), 0, as(x, computeFormat(format)).mul(rate === 1 ? 0 : 1 / (1 - rate))), format),
  );
}
