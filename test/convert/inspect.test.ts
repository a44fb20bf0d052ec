import assert from 'node:assert/strict';
import { it } from 'node:test';
import { inspect, type InspectOptions, type Progress } from '../../src/convert/index.js';

const file = new File(['id,x,y\na,2,4\nb,4,4\nc,5,5\nd,7,9\n'], 'rows.csv');

it('inspect reads statistics and values only on request', async () => {
  const plain = await inspect(file);
  assert.deepEqual([plain.format, plain.ids, plain.tensorCount], ['csv', { name: 'id', count: 4 }, 1]);
  assert.deepEqual(Object.keys(plain.tensors[0]), ['name', 'dtype', 'shape', 'byteLength']);
  const seen: Progress[] = [];
  const { tensors } = await inspect(file, { stats: true, rows: [-1], onProgress: (each) => seen.push(each) });
  const [{ stats, rows, values }] = tensors;
  assert.deepEqual(stats, { min: 2, max: 9, mean: 5, std: 2, zeros: 0, nans: 0, infinities: 0 });
  assert.deepEqual([rows, values!.toArray()], [[3, 4], [[7, 9]]]);
  assert.deepEqual(seen.at(-1), { stage: 'read', done: 32, total: 32 });
});

it('inspect stops at a signal, and names what is wrong with its options', async () => {
  const stop = new AbortController();
  const onProgress = () => stop.abort(new Error('enough'));
  for (const [options, message] of [
    [{ stats: true, signal: stop.signal, onProgress }, /enough/],
    [{ json: true }, /unknown option "json"/],
    [{ rows: '0:2' }, /rows must be \[start, end\]/],
    [{ stats: 1 }, /stats must be true or false/],
    [{ tensor: 'w*' }, /the option tensor "w\*" matches no tensor/],
  ] as const)
    await assert.rejects(inspect(file, options as InspectOptions), message);
});
