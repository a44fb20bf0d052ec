/** Checks how much each column's error is said to matter. */
import { invalidArgument } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { FLOAT32, FLOAT64 } from '../formats/dtypes.js';
import { exactly, withInterpreter } from '../ops/apply.js';
import { eager } from '../ops/eager.js';
import { sameShape, type Spec } from '../ops/shapes.js';
import { as } from './reductions.js';
import { passing } from './sides.js';
import { valueOf, wrap, type Tensor } from './tensor.js';

/** Gives float32 `[columns]`, scaled so that the largest is 1. If all are 0, none matters more, and all become 1. */
export function readImportance(operation: string, given: Tensor, columns: number): Tensor {
  const { format, shape } = valueOf(operation, 'importance', given);
  if (format.kind !== 'float') throw invalidArgument(operation, 'importance', 'a tensor of floats', given);
  if (!sameShape(shape, [columns])) {
    const problem = `importance must have the shape [${columns}], with a number for each column, not ${show(shape)}`;
    throw new DemitensorError('INVALID_SHAPE', `${operation}: ${problem}`);
  }
  if (columns === 0) return as(given, FLOAT32);
  const message = `${operation}: importance must be finite and not negative`;
  const explain = (values: Spec, good: Spec): DemitensorError =>
    withInterpreter(eager, () => {
      const column = wrap(good).argmin().item() as number;
      const value = wrap(values).take(column).item();
      return new DemitensorError('INVALID_ARGUMENT', `${message}, but has ${value} in column ${column}`);
    });
  const working = format === FLOAT64 ? FLOAT64 : FLOAT32;
  return exactly(() => {
    const wide = as(given, working);
    const checked = passing(wide, wide.isFinite().and(wide.ge(0)), { code: 'INVALID_ARGUMENT', message, explain });
    const lifted = checked.add(as(checked.max().eq(0), working));
    return as(lifted.div(lifted.max()), FLOAT32);
  });
}
