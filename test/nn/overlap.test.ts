import assert from 'node:assert/strict';
import { it } from 'node:test';
import { tensor, type Tensor } from '../../src/index.js';
import { sgd, Trainer, type Group } from '../../src/nn/index.js';
import { onEachBackend } from '../support/backends.js';

onEachBackend('a group', () => {
  it('gets each gradient while the backward pass goes on, and what it writes there is applied', () => {
    const seen: unknown[] = [];
    const group: Group = {
      ...{ rank: 0, size: 2, average() {}, broadcast() {} },
      startAverage: (sizes) => ({
        add(at, gradient) {
          seen.push([at, sizes[at], gradient.toArray()]);
          gradient.fill(gradient.div(2));
        },
        finish: () => seen.push('finish'),
      }),
    };
    const trainer = new Trainer<Tensor>({
      params: { first: tensor([2]), second: tensor([3, 4]) },
      loss: (x, context) => x.mul(context.param('first')).mul(context.param('second')).sum(),
      optimizer: sgd({ rate: 1 }),
      seed: 1,
      group,
    });
    trainer.step(tensor([10]));
    assert.deepEqual(seen, [[0, 2, [20, 20]], [1, 1, [70]], 'finish']);
    assert.deepEqual(
      [...trainer.params.values()].map((each) => each.toArray()),
      [[2 - 35], [3 - 10, 4 - 10]],
    );
  });
});
