import { DemitensorError } from '../core/errors.js';
import type { Format } from '../formats/format.js';
import { computeFormat } from '../formats/promotion.js';
import type { Expressions } from '../ir/expressions.js';
import { integerLanes, isFloat, type Value } from '../ir/nodes.js';
import { valuesAs } from '../kernels/codecs/convert.js';
import { lessThan } from '../kernels/fused/reducers.js';
import { broadcastAll, commonFormat, lanewise, map, type Lanewise } from './lanewise.js';
import type { MapOp } from './op.js';
import type { Spec } from './shapes.js';

const test = (name: string, lanes: Lanewise['lanes']): MapOp<undefined> => lanewise(name, { gives: 'bool', lanes });

function atMost(b: Expressions, format: Format, x: Value, y: Value): Value {
  return format.kind === 'float' ? b.le(x, y) : b.not(lessThan(b, format, y, x));
}

export const equal = test('eq', (b, [x, y]) => b.eq(x, y));
export const notEqual = test('ne', (b, [x, y]) => b.not(b.eq(x, y)));
export const less = test('lt', (b, [x, y], format) => lessThan(b, format, x, y));
export const greater = test('gt', (b, [x, y], format) => lessThan(b, format, y, x));
export const lessOrEqual = test('le', (b, [x, y], format) => atMost(b, format, x, y));
export const greaterOrEqual = test('ge', (b, [x, y], format) => atMost(b, format, y, x));
export const isNaN = test('isNaN', (b, [x]) => b.not(b.eq(x, x)));
export const isFinite = test('isFinite', (b, [x]) => (isFloat(x.type) ? b.lt(b.abs(x), Infinity) : b.eq(x, x)));

export const and = test('and', (b, [x, y]) => b.not(b.or(b.eq(x, 0), b.eq(y, 0))));
export const or = test('or', (b, [x, y]) => b.not(b.and(b.eq(x, 0), b.eq(y, 0))));
export const not = test('not', (b, [x]) => b.eq(x, 0));

export function checkBool(operation: string, name: string, { format }: Spec): void {
  if (format.kind === 'bool') return;
  throw new DemitensorError(
    'INVALID_DTYPE',
    `${operation}: ${name} must have dtype bool, not ${format.name}; compare it, or use to('bool')`,
  );
}

/** Its inputs are the condition and the two choices. */
export const where: MapOp<undefined> = {
  kind: 'map',
  name: 'where',
  infer(inputs) {
    checkBool('where', 'the condition', inputs[0]);
    return { format: commonFormat('where', inputs.slice(1)), shape: broadcastAll('where', inputs) };
  },
  term: (args, { format }) => ({
    kind: 'map',
    name: 'where',
    format,
    args,
    lanes(b, [condition, ...choices]) {
      const [ifTrue, ifFalse] = choices.map((choice) => valuesAs(b, choice, computeFormat(format)));
      return b.select(b.eq(b.resize(condition.value, integerLanes(ifTrue.type)), 0), ifFalse, ifTrue);
    },
  }),
  gradient: ({ gradient, inputs: [condition] }, at) =>
    at === 1 ? map(where, condition, gradient, 0) : map(where, condition, 0, gradient),
};
