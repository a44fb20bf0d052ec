/** The terms of elementwise operations. A device builds on these, since the records' gradients need a device to run. */
import type { Format } from '../formats/format.js';
import { computeFormat, promote } from '../formats/promotion.js';
import type { Expressions } from '../ir/expressions.js';
import type { Value } from '../ir/nodes.js';
import { valuesAs } from '../kernels/codecs/convert.js';
import { termAs } from '../kernels/fused/conversion.js';
import type { Term } from '../kernels/fused/terms.js';
import type { Spec } from './shapes.js';

export interface LaneRule {
  /** The result's dtype: the operands' common one, that as a float, or bool. */
  readonly gives?: 'common' | 'float' | 'bool';
  /** From the operands in `format`, which is their compute format, to the result in it, or to a mask for bool. */
  lanes(b: Expressions, values: Value[], format: Format): Value;
}

/** What a comparison works in. Beside a JavaScript number, a term's format may be any that widens to it. */
function comparedFormat(operation: string, formats: readonly Format[]): Format {
  const floats = formats.filter(({ kind }) => kind === 'float').map(computeFormat);
  return (floats.length > 0 ? floats : formats).reduce((common, format) => promote(operation, common, format));
}

export function lanewiseTerm(name: string, { gives, lanes }: LaneRule): (args: readonly Term[], result: Spec) => Term {
  return (args, { format }) => {
    const working = computeFormat(
      gives === 'bool'
        ? comparedFormat(
            name,
            args.map((arg) => arg.format),
          )
        : format,
    );
    return {
      kind: 'map',
      name,
      format,
      // A kernel takes the width of its lanes from its terms' formats, and a bool hides that of a comparison.
      args: gives === 'bool' && working.bits === 64 ? args.map((arg) => termAs(arg, working)) : args,
      costly: gives === 'float',
      lanes(b, operands) {
        const result = lanes(
          b,
          operands.map((operand) => valuesAs(b, operand, working)),
          working,
        );
        if (gives === 'bool') return b.resize(b.select(result, 1, 0), 'i32');
        return format.kind === 'bool' ? b.min(result, 1) : result;
      },
    };
  };
}

export const ADD: LaneRule = { lanes: (b, [x, y]) => b.add(x, y) };
export const MUL: LaneRule = { lanes: (b, [x, y]) => b.mul(x, y) };
export const addTerm = lanewiseTerm('add', ADD);
export const mulTerm = lanewiseTerm('mul', MUL);
