/** NEON multiplies a vector by one lane of another. So an element that is only ever such a factor need not be broadcast. */
import {
  inputsOf,
  laneBytes,
  type Block,
  type Op,
  type Program,
  type Statement,
  type Value,
} from '../../../ir/nodes.js';

/** Where an operation's two factors are among its operands. Either may be the lane. */
export const FACTORS: Partial<Record<Op, readonly [number, number]>> = { mulAdd: [0, 1], dotI8I8: [1, 2] };

/** The load of one element into every lane that a value is, under any bitcasts. */
function splatUnder(value: Value): Value | undefined {
  if (value.kind === 'operation' && value.op === 'bitcast') return splatUnder(value.operands[0]);
  return value.kind === 'load' && value.type !== 'int' && value.type !== 'bytes' ? value : undefined;
}

/** The place of the operand that a statement can take as one lane, if it has one. */
function laneOperand(statement: Statement): number | undefined {
  if (statement.kind !== 'operation') return undefined;
  const sameWidth = (at: number): boolean =>
    (splatUnder(statement.operands[at]) as { size?: number })?.size === laneBytes(statement.type);
  return statement.op === 'bitcast' ? 0 : FACTORS[statement.op]?.find(sameWidth);
}

/** Says of a value whether only its first lane is ever read. */
export function firstLaneOnly({ body }: Program): (value: Value) => boolean {
  const whole = new Set<Value | undefined>([undefined]);
  const visit = (block: Block): void => {
    for (const statement of block) {
      const lane = laneOperand(statement);
      inputsOf(statement).forEach((input, at) => at !== lane && whole.add(splatUnder(input)));
      if (statement.kind === 'branch') [statement.taken, statement.otherwise].forEach(visit);
      if (statement.kind !== 'loop') continue;
      visit(statement.body);
      for (const { next } of statement.carried) whole.add(splatUnder(next));
    }
  };
  visit(body);
  return (value) => !whole.has(splatUnder(value));
}
