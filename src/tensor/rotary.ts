import { checkFlag, checkNumber, invalidArgument, readOptions } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { times } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import { computeFormat, floatingFormat } from '../formats/promotion.js';
import { checkBroadcastsTo, invalidShape } from '../ops/shapes.js';
import { composite } from './composite.js';
import { arange, tensor } from './creation.js';
import { concat } from './joining.js';
import type { OutOptions } from './options.js';
import { as } from './reductions.js';
import { readPosition } from './selecting.js';
import { valueOf, type Tensor } from './tensor.js';

/** For `rotary`. */
export interface RotaryOptions extends OutOptions {
  /** The position of the first row: 0 by default. A tensor holds integers, and broadcasts to the leading axes. */
  at?: number | Tensor;
  /** Pair i of n turns by `base^(-i / n)` radians for each position: 10,000 by default. */
  base?: number;
  /** Those radians themselves, in place of `base`. With fewer than there are pairs, the last columns stay as they are. */
  frequencies?: Tensor;
  /** Pairs are neighbours, as in GGUF's Llama and in GPT-J. By default they are half a row apart, as in transformers. */
  interleaved?: boolean;
}

const NAME = 'rotary';

/** Turns each pair of columns by its angle. The result has an axis for the two members of a pair. */
function turned(x: Tensor, angles: Tensor, interleaved: boolean): Tensor {
  const pairs = angles.shape.at(-1)!;
  const paired = (each: Tensor, members: number): Tensor =>
    each.reshape([...each.shape.slice(0, -1), ...(interleaved ? [pairs, members] : [members, pairs])]);
  const signs = tensor([-1, 1], { shape: interleaved ? [2] : [2, 1] });
  const partners = paired(x, 2).flip({ axis: interleaved ? -1 : -2 });
  const wide = (each: Tensor): Tensor => each.to(angles.dtype);
  const sines = paired(angles.sin(), 1).mul(signs);
  return wide(paired(x, 2)).mulAdd(paired(angles.cos(), 1), wide(partners).mul(sines));
}

/**
 * Rotary position embeddings, for queries or keys of shape `[..., positions, depth]`. Each pair of columns is turned by
 * an angle in proportion to its row's position.
 * @example
 * ```ts
 * const quarterTurn = tensor([Math.PI / 2]);
 * rotary(tensor([[3, 4], [3, 4]]), { frequencies: quarterTurn }).round().toArray(); // => [[3, 4], [-4, 3]]
 * ```
 */
export function rotary(x: Tensor, options?: RotaryOptions): Tensor {
  const {
    at = 0,
    frequencies,
    out,
    ...rest
  } = readOptions(NAME, options, ['at', 'base', 'frequencies', 'interleaved', 'out']);
  const input = valueOf(NAME, 'the input', x);
  const [rows, depth] = input.shape.slice(-2);
  const given = frequencies === undefined ? [] : [valueOf(NAME, 'frequencies', frequencies)];
  const pairs = given.length > 0 ? given[0].shape[0] : depth / 2;
  if (!(Number.isInteger(pairs) && 2 * pairs <= depth) || given[0]?.shape.length > 1) {
    const needed =
      given.length > 0 ? `two columns for each of the frequencies, of shape ${show(given[0].shape)}` : 'an even depth';
    throw invalidShape(NAME, `shape ${show(input.shape)} must be [..., positions, depth], with ${needed}`);
  }
  if (given.length > 0 && rest.base !== undefined)
    throw invalidArgument(NAME, 'base', 'absent where there are frequencies', rest.base);
  const base = checkNumber(NAME, 'base', rest.base ?? 10_000, 1);
  const interleaved = checkFlag(NAME, 'interleaved', rest.interleaved);
  const start = readPosition(NAME, 'at', at, 2 ** (FLOAT32.mantissaBits + 1));
  const isShared = start.shape.every((size) => size === 1);
  if (!isShared) checkBroadcastsTo(NAME, 'at', start.shape, input.shape.slice(0, -2));
  const format = floatingFormat(input.format);
  const dtype = computeFormat(format).name;

  const call = { operation: NAME, inputs: [input, start, ...given], settings: [base, interleaved], out };
  return composite(call, (all, first, own?: Tensor) => {
    const speeds =
      own?.to(dtype) ??
      tensor(
        times(pairs, (pair) => base ** (-pair / pairs)),
        { dtype },
      );
    const positions = first
      .reshape(isShared ? [] : [...start.shape, 1, 1])
      .to(dtype)
      .add(arange(rows, { dtype }).reshape([rows, 1]));
    const columns = (from: number, to: number): Tensor => all.slice(from, to, { axis: -1 });
    const result = as(turned(columns(0, 2 * pairs), positions.mul(speeds), interleaved), format).reshape(
      input.shape.with(-1, 2 * pairs),
    );
    return 2 * pairs === depth ? result : concat([result, as(columns(2 * pairs, depth), format)], { axis: -1 });
  });
}
