import {
  attention,
  compile,
  configure,
  fromBytes,
  fromCodes,
  linear,
  prepare,
  quantize,
  runtimeInfo,
  search,
  tensor,
  zeros,
  type DType,
  type QuantizedTensor,
  type Tensor,
} from '../../dist/index.js';
import type { Operation } from '../operations.js';
import { vespa } from './demitensor-vespa.js';
import { serve, type Call, type Input } from './serve.js';

/** A copy in the library's own memory. */
function load({ values, shape }: Input, dtype: DType): Tensor {
  return tensor(values, { shape }).to(dtype);
}

function loadCodes({ bytes, shape }: Input, dtype: DType): Tensor {
  return fromBytes(bytes, { dtype, shape }).to(dtype);
}

function keepingResult(operation: () => Tensor): Call {
  let result: Tensor;
  return { run: () => (result = operation()), result: () => result.toFloat64Array() };
}

const geluChain = compile((a: Tensor, b: Tensor) => a.mul(b).add(a).gelu());

const OPERATIONS: Record<Operation['operation'], (operands: Tensor[], out?: Tensor) => Tensor> = {
  add: ([a, b], out) => (out ? a.add(b, { out }) : a.add(b)),
  sum: ([x]) => x.sum(),
  softmax: ([x]) => x.softmax(),
  layerNorm: ([x, weight, bias]) => x.layerNorm({ weight, bias }),
  geluChain: ([a, b]) => geluChain(a, b),
  attention: ([query, key, value]) => attention(query, key, value, { causal: true }),
  transpose: ([x], out) => (out ? out.fill(x.transpose()) : x.transpose().contiguous()),
};

await serve({
  configure({ backend, threads }) {
    configure({ backend, threads });
    const info = runtimeInfo();
    if (info.whyFewerThreads) throw new Error(info.whyFewerThreads);
    return `demitensor on ${[info.backend, ...info.features].join(' + ')}`;
  },
  calls: {
    vespa,
    operation({ operation, dtype, shape, allocates, repeats }, inputs) {
      const operands = inputs.map((input) => load(input, dtype));
      const out = allocates ? undefined : zeros(operation === 'transpose' ? shape.toReversed() : shape, { dtype });
      const once = OPERATIONS[operation];
      return keepingResult(() => {
        let result = once(operands, out);
        for (let done = 1; done < repeats; done++) result = once(operands, out);
        return result;
      });
    },
    conversion({ from, to, size, allocates }, [input]) {
      const source = load(input, from);
      const options = allocates ? {} : { out: zeros([size], { dtype: to }) };
      return keepingResult(() => source.to(to, options));
    },
    product({ operation, dtype, rows, columns, allocates }, inputs) {
      const [left, right] = inputs.map((input) => load(input, dtype));
      const options = allocates ? {} : { out: zeros([rows, columns], { dtype: dtype === 'int8' ? 'int32' : dtype }) };
      return keepingResult(() => (operation === 'linear' ? linear(left, right, options) : left.matmul(right, options)));
    },
    quantizing({ scheme }, [input]) {
      const source = load(input, 'float32');
      let result: QuantizedTensor;
      return { run: () => (result = quantize(source, scheme)), result: () => result.to('float32').toFloat32Array() };
    },
    quantizedLinear({ scheme, rows, depth, columns, prepared }, [input, packed]) {
      const source = load(input, 'float32');
      const stored = fromCodes(loadCodes(packed, 'uint8'), { dtype: scheme, shape: [columns, depth] });
      const weight = prepared ? prepare(stored) : stored;
      const options = { activations: 'int8', out: zeros([rows, columns]) } as const;
      return keepingResult(() => linear(source, weight, options));
    },
    search({ scheme, dimensions, k, activations }, inputs) {
      const [queries, corpus] = inputs.map((input) =>
        scheme === 'binary'
          ? fromCodes(loadCodes(input, 'uint8'), { dtype: scheme, shape: [input.shape[0], dimensions] })
          : quantize(loadCodes(input, 'int8'), scheme),
      );
      const asked = scheme === 'binary' ? queries : queries.to('float32');
      return keepingResult(() => search(asked, corpus, { k, activations }).indices);
    },
  },
});
