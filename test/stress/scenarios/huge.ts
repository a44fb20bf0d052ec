/** Tensors over 4 GiB, where an offset or a count that is cut to 32 bits would show. */
import assert from 'node:assert/strict';
import { byteLengthOf } from '../../../src/formats/format.js';
import { compile, fromBytes, fromCodes, linear, ones, quantize, search, tensor } from '../../../src/index.js';
import type { Tensor } from '../../../src/index.js';
import { range } from '../../quantized/support/numbers.js';
import { named, pack } from '../../support/codes.js';
import { codeOf } from '../../support/products.js';
import type { Random } from '../../support/random.js';
import { someSize, sometimes } from '../draws.js';
import { collectAll, untouchedBuffer } from '../memory.js';
import { assertSameOutcome } from '../outcomes.js';
import { onEverySetup, usingAny } from '../setups.js';

/** Each is exact on small whole numbers, whatever their layout. */
const USES: Record<string, (x: Tensor) => Tensor> = {
  copying: (x) => x.transpose().contiguous(),
  converting: (x) => x.to('float16', { rounding: 'stochastic', seed: 1 }),
  'summing rows': (x) => x.sum({ axis: 1 }),
  'summing across': (x) => x.sum({ axis: 0 }),
  argmax: (x) => x.argmax(),
  cumsum: (x) => x.cumsum({ axis: 0 }),
  take: (x) => x.take([-1, 0, 1]),
  topk: (x) => x.topk(2, { axis: 0 }).indices,
  'a wide product': (x) => x.transpose().matmul(x),
  'a deep product': (x) => x.matmul(x.transpose()),
  quantize: (x) => quantize(x, 'int8').to('float32'),
  search: (x) => search(ones([x.shape[1]]), x).indices,
  compiled: compile((x: Tensor) =>
    x
      .to('float32')
      .mul(2)
      .sub(x.max({ axis: 0 }).to('float32')),
  ),
  'writing in place': (x) => (x.maximum(2, { out: x }), x.contiguous()),
};

/** A few rows that lie gigabytes apart must act as the same rows do side by side. */
export function farRows(random: Random) {
  const format = named(random.pick(['float32', 'float64', 'bfloat16', 'int8', 'uint4', 'float6_e3m2fn']));
  const [rows, columns] = [random.integer(2, 9), 8 * someSize(random, 40)];
  const rowBytes = byteLengthOf(format, columns);
  const step = Math.ceil((2 ** 32 + random.integer(0, 2 ** 31)) / (rows - 1) / rowBytes);
  const buffer = untouchedBuffer(((rows - 1) * step + 1) * rowBytes);
  const contents = range(rows).map(() =>
    pack(
      format,
      range(columns).map(() => codeOf(random.integer(0, 4), format)),
    ),
  );
  const [[name, use], backwards] = [random.pick(Object.entries(USES)), sometimes(random)];
  const over = (bytes, rowStep: number) =>
    fromBytes(bytes, { dtype: format.name, shape: [-1, columns] }).slice(undefined, undefined, {
      step: backwards ? -rowStep : rowStep,
    });
  const run = () => {
    contents.forEach((bytes, row) => new Uint8Array(buffer, row * step * rowBytes, rowBytes).set(bytes));
    const [far, near] = [over(buffer, step), over(Buffer.concat(contents), 1)].map((x) => [use(x)]);
    assertSameOutcome(far, near, `${name} of ${format.name}[${rows},${columns}], ${step} rows apart`);
    return far;
  };
  onEverySetup(random, run, assertSameOutcome);
}

/** Passes over all of `[rows, columns]` int8 ones, of which the last row's last element is 100. */
const PASSES: Record<string, (x: Tensor, rows: number, columns: number) => [actual: unknown, expected: unknown]> = {
  sum: (x, rows, columns) => [x.sum().item(), BigInt(rows * columns + 99)],
  'sum across': (x, rows) => [x.sum({ axis: 0 }).slice(-2).toArray(), [BigInt(rows), BigInt(rows + 99)]],
  'max of rows': (x, rows) => [x.max({ axis: 1 }).argmax().item(), rows - 1],
  'add in place': (x, rows, columns) => [x.add(1, { out: x }).sum().item(), BigInt(2 * rows * columns + 99)],
  'a result as large': (x, rows, columns) => [x.flip().neg().sum().item(), -BigInt(rows * columns + 99)],
  packing: (x, rows, columns) => [x.to('int4').sum().item(), BigInt(rows * columns + 6)],
  compiled: (x) => [compile((own: Tensor) => own.gt(1).sum())(x).item(), 1n],
  matmul: (x, rows, columns) => [
    x
      .matmul(ones([columns], { dtype: 'int8' }))
      .sum()
      .item(),
    BigInt(rows * columns + 99),
  ],
  linear: (x, rows, columns) => [
    linear(ones([columns]), fromCodes(x, { scales: tensor(1) }))
      .to('int32')
      .sum()
      .item(),
    BigInt(rows * columns + 99),
  ],
  search: (x, rows, columns) => [search(ones([columns]), x, { k: 2 }).indices.toArray(), [rows - 1, 0]],
};

/** It takes up to 9 GB, and several seconds. */
export function hugePasses(random: Random) {
  collectAll();
  const columns = 2 * random.integer(32, 3000);
  const rows = Math.ceil(2 ** 32 / columns) + random.integer(1, 1000);
  const buffer = untouchedBuffer(rows * columns);
  const [name, pass] = random.pick(Object.entries(PASSES));
  for (let at = 0; at < buffer.byteLength; at += 2 ** 30)
    new Int8Array(buffer, at, Math.min(2 ** 30, buffer.byteLength - at)).fill(1);
  new Int8Array(buffer, buffer.byteLength - 1).fill(100);
  const x = fromBytes(buffer, { dtype: 'int8', shape: [rows, columns] });
  usingAny(random, () => assert.deepEqual(...pass(x, rows, columns), `${name} of [${x.shape}]`));
}
