/** Calls of compiled functions that run as one plan, as a model's layers do. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { times } from '../../src/core/numbers.js';
import { linear, quantize, tensor, zeros, type Tensor } from '../../src/index.js';
import { chainAsync, type Link } from '../../src/tensor/chaining.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, SEED } from '../support/random.js';
import { assertClose, uniform } from './support.js';

const position = (at: number) => tensor(at, { dtype: 'int32' });

onEachBackend('a chain', () => {
  it('gives what its calls give one by one, and traces each kind of call once', async () => {
    const random = seeded(SEED);
    const weights = times(6, () => uniform(random, [8, 8], -1, 1).to('float32')).map((w, at) =>
      at === 2 ? w.to('float16') : w,
    );
    let traces = 0;
    const layer = (w: Tensor, x: Tensor, log: Tensor, at: Tensor) => {
      traces++;
      // JavaScript checks what is quantised, so each layer leaves the plan and comes back.
      const y = linear(x, w, { dtype: 'float32' }).add(quantize(zeros([1, 8]).mul(x), 'int8').to('float32'));
      return [y, log.update(y, { at })];
    };
    const make = (link: Link) => {
      const each = link(layer, [2]);
      return (first: Tensor, logs: Tensor[], at: Tensor) => {
        let x = first;
        const updated = logs.map((log, place) => ([x, log] = each(weights[place], x, log, at))[1]);
        return [x, updated] as const;
      };
    };
    const [chained, plain] = [chainAsync(make, [1]), make((fn) => fn)];
    const inputs = times(3, () => uniform(random, [1, 8], -1, 1).to('float32'));
    const [logs, results] = [weights.map(() => zeros([3, 8])), [] as Tensor[]];
    for (const [at, x] of inputs.entries()) results.push((await chained(x, logs, position(at)))[0]);
    assert.equal(traces, 2);
    await assert.rejects(chained(inputs[0], logs, position(3)), /update/);

    let expected: readonly [Tensor, Tensor[]] = [inputs[0], weights.map(() => zeros([3, 8]))];
    for (const [at, x] of inputs.entries()) {
      expected = plain(x, expected[1], position(at));
      assertClose(results[at], expected[0], 1e-5);
    }
    logs.forEach((log, at) => assertClose(log, expected[1][at], 1e-5));
  });
});
