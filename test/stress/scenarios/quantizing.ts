/** `quantize` on every backend and inside `compile`, errors included, and against the references. */
import assert from 'node:assert/strict';
import { decode } from '../../../src/formats/reference.js';
import { compile, quantize, type Tensor } from '../../../src/index.js';
import { ENCODERS } from '../../quantized/support/ggml.js';
import { assertSame, chunks, f32, variedRows } from '../../quantized/support/numbers.js';
import { AFFINE, INTEGERS, MX, referenceQuantize } from '../../quantized/support/reference.js';
import { fitting, titleOf, WRITABLE } from '../../quantized/support/schemes.js';
import { named } from '../../support/codes.js';
import { codeOf } from '../../support/products.js';
import type { Random } from '../../support/random.js';
import { randomView } from '../../support/views.js';
import { someRounding, someSize, someSizes, sometimes } from '../draws.js';
import { agreedOutcome, assertSameOutcome, outcomeOf } from '../outcomes.js';
import { onEverySetup } from '../setups.js';

const hasReference = (dtype: string) => AFFINE.includes(dtype) || dtype in MX || dtype === 'nvfp4';

function someOptions(random: Random, dtype: string) {
  if (dtype === 'binary') return { bitOrder: random.pick(['little', 'big']) };
  if (!hasReference(dtype)) return {};
  const rounding = sometimes(random) ? someRounding(random) : {};
  if (dtype in MX) return { ...rounding, ...random.pick([{}, { scaleRule: 'ceil' }]) };
  const given = { scale: random.integer(1, 99) / 100, ...(dtype.startsWith('uint') && { zeroPoint: 3 }) };
  const scales = [{}, { scale: 'tensor' }, given];
  if (dtype === 'nvfp4') return { ...rounding, ...random.pick(scales) };
  const blocks = {
    blockSize: someSize(random, 128),
    ...(INTEGERS.includes(dtype) && { zeroPoint: sometimes(random) }),
  };
  return { ...rounding, ...random.pick([...scales, blocks, blocks]) };
}

export function quantizing(random: Random) {
  const dtype = random.pick([...WRITABLE, 'rq1', 'rq2', 'rq4']);
  const options = someOptions(random, dtype);
  const format = named(random.pick(['float32', 'float32', 'float64', 'bfloat16', 'float16', 'int8']));
  const [rows, least] = someSizes(random, 2, someSize(random, 1 << 16));
  const columns = dtype.startsWith('rq') ? Math.min(least, 2 ** 15) : fitting(dtype, least);
  const shape = [Math.min(rows, Math.ceil(2 ** 16 / columns)), columns];
  const unfit = sometimes(random, 3) ? [NaN, -Infinity, 3.4e38, -1e10] : [];
  const { view, codes } = randomView(random, format, shape, (count) => {
    const values = variedRows(random, Math.ceil(count / columns), columns).flat();
    for (const value of unfit) if (sometimes(random, 3)) values[random.integer(0, count - 1)] = value;
    return values.slice(0, count).map((value) => codeOf(value, format));
  });

  // The steps around it give the compiler something to fuse, and buffers to use again.
  const program = (x: Tensor) => {
    const quantized = quantize(x.flip().flip().to(x.dtype), dtype, options);
    return [quantized, quantized.to('float32')];
  };
  const compiled = compile(program);
  const context = `${format.name}[${shape}] to ${titleOf(dtype, options)}`;
  const run = () => {
    const [eager, traced] = [program, compiled].map((call) => outcomeOf(() => call(view)));
    assertSameOutcome(traced, eager, `${context}, compiled against eager`);
    return eager;
  };
  const outcome = agreedOutcome(onEverySetup(random, run, assertSameOutcome));

  const values = codes.map((code) => f32(Number(decode(code, format))));
  if (values.some((value) => !Number.isFinite(value))) assert.ok(outcome instanceof Error, `${context}: no error`);
  if (unfit.length > 0) return;
  if (dtype.startsWith('uint') && options.zeroPoint === false && values.some((value) => value < 0))
    return assert.match(String(outcome), /must be 0 or more/, context);
  if (outcome instanceof Error) throw outcome;
  if (dtype in ENCODERS) assertSame(outcome[0].toBytes(), chunks(values, 32).flatMap(ENCODERS[dtype]), context);
  if (hasReference(dtype)) {
    const expected = referenceQuantize(chunks(values, columns), dtype, options).values;
    assertSame((outcome[1] as Tensor).toFloat32Array(), expected, context);
  }
}
