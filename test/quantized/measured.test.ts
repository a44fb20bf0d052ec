/** Encoding and measuring in one pass, against `quantize`'s bytes and sums in JavaScript. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { findScheme, rowBytesOf, SCHEMES } from '../../src/formats/schemes.js';
import { fromBytes, quantize, randn, tensor, type Tensor } from '../../src/index.js';
import { encodeMeasuring } from '../../src/tensor/measured-encoding.js';
import { onEachBackend } from '../support/backends.js';
import { guarded } from '../support/guard.js';

const NAMES = SCHEMES.filter(({ family, writable }) => family === 'ggml' && writable).map(({ name }) => name);
const DTYPES = ['float16', 'bfloat16', 'float32'];

function encoded(name: string, values: Tensor, importance?: Tensor) {
  const [scheme, { dtype, shape }] = [findScheme(name)!, values];
  const rows = fromBytes(guarded(values.toBytes()), { dtype, shape });
  const bytes = guarded(new Uint8Array(shape[0] * rowBytesOf(scheme, shape[1])).fill(0xa5));
  return { bytes, loss: encodeMeasuring('convert', scheme, { rows, firstRow: 100, importance }, bytes) };
}

function check(name: string, values: Tensor, importance?: Tensor) {
  const { bytes, loss } = encoded(name, values, importance);
  const expected = quantize(values, name, { importance });
  assert.equal(Buffer.compare(bytes, expected.toBytes()), 0, name);
  const [before, after] = [values.to('float64'), expected.to('float32')].map(
    (x) => x.reshape([-1]).toArray() as number[],
  );
  const errors = before.map((value, at) => Math.abs(after[at] - value));
  const squares = (all: number[]) => all.reduce((total, each) => total + each * each, 0);
  assert.ok(Math.abs(loss.norm.squares - squares(before)) <= 1e-12 * squares(before), name);
  assert.ok(Math.abs(loss.errorNorm.squares - squares(errors)) <= 1e-12 * squares(errors), name);
  assert.equal(loss.largestError, Math.max(...errors), name);
  assert.equal(loss.becameZero, before.filter((value, at) => value !== 0 && after[at] === 0).length, name);
}

const weights = (rows: number, columns: number) =>
  randn([rows, columns], { seed: rows })
    .relu()
    .sub(randn([rows, columns], { seed: 0 }).relu());

it("gives the bytes and the loss of each of ggml's schemes, over two runs and a part of one", () => {
  NAMES.forEach((name, at) => check(name, weights(131, 256).to(DTYPES[at % 3])));
  check('q4_0', weights(3, 32).to('float64'));
});

onEachBackend('encoding while measuring', () => {
  it('takes any number of blocks, in each dtype, with or without importance', () => {
    for (const rows of [1, 3, 13, 175]) {
      check('q5_0', weights(rows, 96).to('float16'));
      check('q4_1', weights(rows, 96).to('bfloat16'), randn([96], { seed: 1 }).exp());
      check('q8_0', weights(rows, 96).mul(rows === 3 ? 1e-30 : 1));
    }
  });

  it('names a value that does not fit', () => {
    for (const [value, message] of [
      [NaN, /row 700 has NaN in column 5/],
      [1e30, /row 700 has .* too large for q8_0/],
    ] as const) {
      const values = new Float32Array(601 * 32);
      values[600 * 32 + 5] = value;
      assert.throws(() => encoded('q8_0', tensor(values).reshape([-1, 32])), message);
    }
  });
});
