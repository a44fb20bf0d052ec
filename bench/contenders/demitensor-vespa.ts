import { tensor } from '../../dist/index.js';
import { decodeBinary, encodeBinary, fromJson, toJson } from '../../dist/interop/vespa/index.js';
import type { Exchange } from '../vespa.js';
import type { Call, Input } from './serve.js';

export function vespa({ step, type, dtype, repeats }: Exchange, [input]: Input[]): Call {
  const values = tensor(input.values).to(dtype);
  const [write, read] = step.endsWith('binary')
    ? [() => encodeBinary(values, { type }), (bytes: unknown) => decodeBinary(bytes as Uint8Array).values]
    : [() => toJson(values, { type, format: 'hex' }).values, (hex: unknown) => fromJson(hex, { type }).values];
  const written = step.startsWith('read') ? write() : undefined;
  const once = written ? () => read(written) : write;
  let result: unknown;
  return {
    run() {
      for (let done = 0; done < repeats; done++) result = once();
    },
    result: () => (written ? (result as typeof values) : read(result)).toFloat64Array(),
  };
}
