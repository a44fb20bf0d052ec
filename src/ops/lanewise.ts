/** Makes records for elementwise operations, and applies them in gradient rules. */
import { DemitensorError, show } from '../core/errors.js';
import { BOOL, FLOAT32 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { computeFormat, floatingFormat, promote } from '../formats/promotion.js';
import { apply } from './apply.js';
import { scalarView } from './buffers.js';
import { widened } from './convert.js';
import { lanewiseTerm, type LaneRule } from './lanewise-terms.js';
import type { MapOp } from './op.js';
import type { Spec } from './shapes.js';
import { broadcastShapes, invalidShape } from './shapes.js';

/** An input's gradient, from the output's and the inputs, all in their compute format. */
export type Derivative = (gradient: Spec, inputs: Spec[]) => Spec;

/** The gradient goes on as it is, without even a copy. */
export const passes: Derivative = (gradient) => gradient;

export interface Lanewise extends LaneRule {
  /** Refuses operands whose common dtype is bool. */
  readonly noBools?: boolean;
  /** One for each operand. */
  readonly derivatives?: readonly Derivative[];
}

export function broadcastAll(operation: string, inputs: readonly Spec[]): readonly number[] {
  let { shape } = inputs[0];
  for (let at = 1; at < inputs.length; at++) {
    const wider = broadcastShapes(shape, inputs[at].shape);
    if (!wider) {
      const rule = 'from the last axis on, sizes must be equal or 1';
      throw invalidShape(
        operation,
        `shapes ${inputs.map((input) => show(input.shape)).join(' and ')} do not broadcast; ${rule}`,
      );
    }
    shape = wider;
  }
  return shape;
}

/** JavaScript numbers count only if there is nothing else. */
export function commonFormat(operation: string, inputs: readonly Spec[]): Format {
  let common: Format | undefined;
  // Of three or more, a float goes first, since it settles even integers that have no common dtype.
  if (inputs.length > 2) common = inputs.find(({ format, weak }) => !weak && format.kind === 'float')?.format;
  for (const { format, weak } of inputs) if (!weak) common = common ? promote(operation, common, format) : format;
  return common ?? inputs[0].format;
}

export function lanewise(name: string, rule: Lanewise): MapOp<undefined> {
  const { gives, noBools, derivatives } = rule;
  return {
    kind: 'map',
    name,
    infer(inputs) {
      const shape = broadcastAll(name, inputs);
      if (gives === 'float' && inputs.every(({ format }) => format.kind !== 'float'))
        return { format: floatingFormat(inputs[0].format), shape };
      const common = commonFormat(name, inputs);
      if (noBools && common.kind === 'bool') {
        throw new DemitensorError(
          'INVALID_DTYPE',
          `${name}: not defined for bool; convert to an integer dtype with to()`,
        );
      }
      return { format: gives === 'bool' ? BOOL : common, shape };
    },
    term: lanewiseTerm(name, rule),
    gradient:
      derivatives &&
      (({ gradient, inputs, output }, at) => {
        const format = computeFormat(floatingFormat(output.format));
        const derivative = derivatives[at];
        if (derivative === passes) return gradient;
        // Eagerly, each widening is a copy.
        return derivative(
          widened(gradient, format),
          derivative.length > 1 ? inputs.map((input) => widened(input, format)) : [],
        );
      }),
  };
}

/** Applies an elementwise operation. Numbers take the compute precision of the floating operand. */
export function map(op: MapOp<undefined>, ...operands: (Spec | number)[]): Spec {
  const float = operands.find(
    (operand): operand is Spec => typeof operand !== 'number' && operand.format.kind === 'float',
  );
  const weak = (value: number): Spec => ({ ...scalarView(value, computeFormat(float?.format ?? FLOAT32)), weak: true });
  return apply(
    op,
    operands.map((operand) => (typeof operand === 'number' ? weak(operand) : operand)),
    undefined,
  );
}
