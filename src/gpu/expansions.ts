/** Traces a function for a GPU: operations that have no shader become others that do. */
import { BOOL, FLOAT32 } from '../formats/dtypes.js';
import { sumFormat } from '../formats/promotion.js';
import { valuesAs } from '../kernels/codecs/convert.js';
import { conversionTerm } from '../kernels/fused/conversion.js';
import { refusedMask } from '../kernels/fused/measures.js';
import type { MapTerm } from '../kernels/fused/terms.js';
import { apply, currentInterpreter, withInterpreter, type Interpreter } from '../ops/apply.js';
import { add } from '../ops/arithmetic.js';
import { scalarView } from '../ops/buffers.js';
import { requireAll, type Refusal } from '../ops/checks.js';
import { convert, converted, convertOrThrow, type ConvertAttrs } from '../ops/convert.js';
import type { AxisAttrs } from '../ops/indexing.js';
import { map } from '../ops/lanewise.js';
import type { KernelOp, MapOp, ProductOp, Spec } from '../ops/op.js';
import { matmul } from '../ops/products.js';
import { dequantize, timesQuantized } from '../ops/quantized.js';
import { cumsum } from '../ops/scans.js';
import { embed, slice } from '../ops/slicing.js';
import { update } from '../ops/update.js';
import { alias } from '../ops/views.js';
import { convolve, toImages, toWeights } from '../ops/windows/convolution.js';
import { pool } from '../ops/windows/pooling.js';
import { updatesWords } from './kernels/indexing.js';
import { guardTerm } from './wgsl/terms.js';
import { convolution, imagesGradient, pooling, weightGradient } from './windows.js';

type Expansion<Attrs> = NonNullable<KernelOp<Attrs>['expand']>;

/** How many weights the gradient of `linear` widens at a time. */
const SLAB_ELEMENTS = 1 << 24;

const guard: MapOp<Refusal> = {
  kind: 'map',
  name: 'check',
  infer: requireAll.infer,
  term: ([values, good], _, refusal) => guardTerm(values, good, refusal),
  isCheap: () => true,
};

const checkedConvert: MapOp<ConvertAttrs> = {
  kind: 'map',
  name: 'to',
  infer: convert.infer,
  term(args, { format }, rule) {
    const conversion = conversionTerm(args, format, rule);
    const lanes: MapTerm['lanes'] = (b, [input, { overflowed = b.lt(b.constant('i32', 0), 0) }]) =>
      b.select(refusedMask(b, valuesAs(b, input, FLOAT32), overflowed, format), 0, 1);
    const message = `to: a value does not fit ${format.name}; overflow: 'saturate' would clamp it`;
    const fits = { kind: 'map', name: 'fits', format: BOOL, args: [args[0], conversion], lanes } as const;
    return guardTerm(conversion, fits, { code: 'OVERFLOW', message });
  },
};

const part = (value: Spec, axis: number, start: number, count: number): Spec =>
  apply(slice, [value], { axis, start, count, step: 1 });

/** Each round adds the sums from twice as far back, so errors grow only with the logarithm of the length. */
const runningSums: Expansion<Parameters<typeof cumsum.infer>[1]> = ([input], { axis, format }) => {
  const { shape } = input;
  // Integers are summed in 64 bits, and so refused.
  let sums = converted(input, input.format.kind === 'float' ? FLOAT32 : sumFormat(input.format));
  for (let back = 1; back < shape[axis]; back *= 2) {
    const count = shape[axis] - back;
    const slices = [{ axis, start: back, count, step: 1 }];
    sums = map(add, sums, apply(embed, [part(sums, axis, 0, count), scalarView(-0, sums.format)], { shape, slices }));
  }
  return converted(sums, format);
};

const timesSlabs: Expansion<Parameters<typeof timesQuantized.infer>[1]> = ([values, ...weight], { coding }) => {
  const [[depth], step] = [weight[0].shape, Math.ceil(SLAB_ELEMENTS / Math.max(coding.columns, 1))];
  let sums: Spec | undefined;
  for (let start = 0; start < depth || !sums; start += step) {
    const count = Math.min(depth - start, step);
    const rows = weight.map((each) => (each.shape.length === 1 ? each : part(each, 0, start, count)));
    const factors = [
      part(values, values.shape.length - 1, start, count),
      apply(dequantize, rows, { coding, format: FLOAT32 }),
    ];
    sums = apply(matmul, sums ? [...factors, sums] : factors, { format: FLOAT32 });
  }
  return sums;
};

const expansion = <Attrs>(
  { run }: KernelOp<Attrs> | ProductOp<Attrs>,
  expand: Expansion<Attrs>,
): [unknown, Expansion<never>] => [run, expand];

const EXPANSIONS = new Map([
  expansion(requireAll, (inputs, refusal) => apply(guard, inputs, refusal)),
  expansion(convertOrThrow, (inputs, attrs) => apply(checkedConvert, inputs, attrs)),
  expansion(cumsum, runningSums),
  expansion(timesQuantized, timesSlabs),
  expansion(convolve, convolution),
  expansion(toImages, imagesGradient),
  expansion(toWeights, weightGradient),
  expansion(pool, pooling),
]);

/** Runs `body`, inside a trace. It adds the nodes that must have the CPU's bits to `exact`. */
export function expanding<T>(exact: Set<Spec>, body: () => T): T {
  const tracer = currentInterpreter();
  let depth = 0;
  const interpreter: Interpreter = {
    apply(op, inputs, attrs, out) {
      const { run, expand: own } = op as KernelOp<unknown>;
      const expand = own ?? (EXPANSIONS.get(run) as Expansion<unknown> | undefined);
      const hasShader = (op as unknown) === update && updatesWords(inputs, (attrs as AxisAttrs).axis);
      if (expand && !out && !hasShader) {
        op.infer(inputs, attrs);
        // Gradients tell values apart by identity, and an expansion may give one of its inputs.
        return tracer.apply(alias, [withInterpreter(interpreter, () => expand(inputs, attrs))], undefined);
      }
      const node = tracer.apply(op, inputs, attrs, out);
      if (depth > 0) exact.add(node);
      return node;
    },
    read: tracer.read,
    exactly(build) {
      depth++;
      try {
        return build();
      } finally {
        depth--;
      }
    },
  };
  return withInterpreter(interpreter, body);
}
