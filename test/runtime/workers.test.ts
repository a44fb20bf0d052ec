import assert from 'node:assert/strict';
import { it } from 'node:test';
import { runtimeInfo } from '../../src/index.js';
import { run } from '../support/script.js';
import { INFO_IN_WORKERS, TERMINATIONS } from './workers.js';

const { backend } = runtimeInfo();
const hasNodeFfi = process.getBuiltinModule('node:ffi') !== undefined;

it('survives Workers that are terminated during their first operation', () => {
  assert.equal(run(TERMINATIONS), 'survived');
});

it('loads koffi in a Worker only if native code is asked for', { skip: backend === 'wasm' || hasNodeFfi }, () => {
  const { unasked, asked, byVariable } = run(INFO_IN_WORKERS);
  assert.deepEqual([unasked.backend, unasked.koffi], ['wasm', false]);
  assert.match(unasked.whyNotNative, /Worker.*terminated.*backend: 'native'/);
  for (const info of [asked, byVariable])
    assert.deepEqual([info.backend, info.koffi, info.whyNotNative], [backend, true, undefined]);
  assert.deepEqual([unasked.sum, asked.sum], [300 ** 3, 300 ** 3]);
});

it('refuses native code that cannot be had', () => {
  const script = `try { d.configure({ backend: 'native' }); } catch ({ code, message }) { print({ code, message }); }`;
  const { code, message } = run(script, ['--no-addons']);
  assert.equal(code, 'BACKEND_UNAVAILABLE');
  assert.match(message, /the native backend cannot run: .*(koffi|machine code is generated)/);
});
