import { sliced } from '../../kernels/view.js';
import type { EncodingDevice } from '../../tensor/encoding.js';
import type { SearchingDevice } from '../../tensor/search.js';
import type { ShaderPlan } from '../plan.js';
import { byElement, copyInto } from './elementwise.js';
import { checkedPosition, scatterAdd, take, update, withinAxis } from './indexing.js';
import { packedRows } from './packed-rows.js';
import { multiply } from './products.js';
import { decodeInto, encodeInto, multiplyPacked, packedMatrix } from './quantized.js';
import { topIndices } from './ranking.js';
import { runFused } from './reduction.js';
import { mapRows } from './row-maps.js';
import { search } from './search.js';

/** A GPU as a device. Each of its kernels adds shaders to the plan. */
export function deviceOf(plan: ShaderPlan): Required<EncodingDevice & SearchingDevice> {
  return {
    runFused: (_, fused) => runFused(plan, fused),
    assemble: (_, parts, output) =>
      byElement(plan, output, (words) =>
        parts.forEach(([values, slices]) => copyInto(plan, slices.reduce(sliced, words), values, output.format)),
      ),
    multiply: (_, operands) => multiply(plan, operands),
    multiplyPacked: (product) => multiplyPacked(plan, product),
    dequantize: (weight, output, coding) =>
      decodeInto(plan, packedRows(packedMatrix(plan, coding, weight), true), output),
    mapRows: (_, ...args) => mapRows(plan, ...args),
    encode: (...args) => encodeInto(plan, ...args),
    search: (...args) => search(plan, ...args),
    take: (...args) => take(plan, ...args),
    scatterAdd: (...args) => scatterAdd(plan, ...args),
    update: (...args) => update(plan, ...args),
    topIndices: (...args) => topIndices(plan, ...args),
    checkIndices: (...args) => withinAxis(plan, ...args),
    checkPosition: (...args) => checkedPosition(plan, ...args),
  };
}
