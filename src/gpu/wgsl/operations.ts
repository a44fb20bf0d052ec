/**
 * The IR's operations in WGSL, one lane to a thread. Masks are `bool`, and every other value is its `u32` bits. Floats
 * are compared as integers, since a shader compiler may assume that there is no NaN, Inf or subnormal.
 */
import { isMask, type Op, type Operation, type Value } from '../../ir/nodes.js';

const [SIGN, INFINITY] = [0x80000000, 0x7f800000];

export const hex = (bits: number): string => `0x${(bits >>> 0).toString(16)}u`;
const float = (bits: string): string => `bitcast<f32>(${bits})`;
const bitsOf = (value: string): string => `bitcast<u32>(${value})`;

export const COMPARISONS = `
fn isNotNumber(a: u32) -> bool { return (a & ${hex(SIGN - 1)}) > ${hex(INFINITY)}; }
fn orderOf(a: u32) -> i32 { return select(i32(a), i32(${hex(SIGN)} - a), a >= ${hex(SIGN)}); }
fn areNumbers(a: u32, b: u32) -> bool { return !(isNotNumber(a) | isNotNumber(b)); }
`;

/** Beside a constant, which is the usual case, the floats that pass are one or two ranges of bits. */
function lessThan([a, b]: readonly string[], [left, right]: readonly Value[]): string {
  const constant = [left, right].find((value) => value.kind === 'constant');
  const bits = Number(constant?.bits);
  const magnitude = bits % SIGN;
  if (!(magnitude <= INFINITY)) return `areNumbers(${a}, ${b}) & (orderOf(${a}) < orderOf(${b}))`;
  const [x, mirror] = constant === left ? [b, 0] : [a, SIGN];
  // x < c is -c < -x, so this asks whether a float is above a constant.
  const above = mirror ? `(${x} ^ ${hex(SIGN)})` : x;
  if (magnitude === 0 || bits - magnitude === mirror)
    return `(${above} - ${hex(magnitude + 1)}) < ${hex(INFINITY - magnitude)}`;
  return `(${above} < ${hex(SIGN + magnitude)}) & (i32(${above}) <= ${INFINITY})`;
}

const INFIX: Partial<Record<Op, string>> = { add: '+', sub: '-', mul: '*', div: '/', and: '&', or: '|', xor: '^' };

function exactArithmetic(op: Op, [a, b, c]: readonly string[]): string | undefined {
  const calls: Partial<Record<Op, string>> = {
    add: `exactAdd(${a}, ${b})`,
    sub: `exactAdd(${a}, ${b} ^ SIGN)`,
    mul: `exactMul(${a}, ${b})`,
    div: `exactDiv(${a}, ${b})`,
    mulAdd: `exactAdd(exactMul(${a}, ${b}), ${c})`,
    sqrt: `exactSqrt(${a})`,
    toFloat: `exactFromInteger(${a})`,
  };
  return calls[op];
}

const isOneOf = (value: Value, ...ops: Op[]): value is Operation =>
  value.kind === 'operation' && ops.includes(value.op);
const scalesByConstant = (value: Value): boolean => isOneOf(value, 'mul') && value.operands[1].kind === 'constant';

/** Whether a compiler could fuse or regroup an operation with the one that gave its operand, or drop the adding of 0. */
function mayRegroup(operation: Operation, operand: Value): boolean {
  if (isOneOf(operation, 'add', 'sub'))
    return isOneOf(operand, 'add', 'sub', 'mul', 'mulAdd') || (operand.kind === 'constant' && operand.bits === 0n);
  return scalesByConstant(operation) && scalesByConstant(operand);
}

function floatOperation(operation: Operation, names: readonly string[], zero: string): string | undefined {
  const { op, operands } = operation;
  const [a, b] = names;
  // A zero that only the running shader knows hides where an operand came from.
  const floats = names.map((name, at) => float(mayRegroup(operation, operands[at]) ? `${name} ^ ${zero}` : name));
  switch (op) {
    case 'lt':
      return lessThan(names, operands);
    case 'le':
    case 'eq':
      return `areNumbers(${a}, ${b}) & (orderOf(${a}) ${op === 'le' ? '<=' : '=='} orderOf(${b}))`;
    case 'isNaN':
      return `isNotNumber(${a})`;
    case 'min':
      return `select(${b}, ${a}, ${lessThan(names, operands)})`;
    case 'max':
      return `select(${b}, ${a}, ${lessThan(names.toReversed(), operands.toReversed())})`;
    case 'truncate':
      return `u32(i32(${floats[0]}))`;
    case 'mulAdd':
    case 'sqrt':
    case 'floor':
    case 'nearest':
      return bitsOf(`${op === 'mulAdd' ? 'fma' : op === 'nearest' ? 'round' : op}(${floats.join(', ')})`);
    default:
      return INFIX[op] && bitsOf(floats.join(` ${INFIX[op]} `));
  }
}

function bitOperation({ op, operands }: Operation, names: readonly string[]): string | undefined {
  const [a, b, c] = names;
  switch (op) {
    case 'min':
    case 'max':
      return `u32(${op}(i32(${a}), i32(${b})))`;
    case 'lt':
    case 'eq': {
      const test = op === 'lt' ? `i32(${a}) < i32(${b})` : `${a} == ${b}`;
      return operands[0].type === 'int' ? `u32(${test})` : test;
    }
    case 'andXor':
      return `(${a} & ${b}) ^ ${c}`;
    case 'not':
      return `!${a}`;
    case 'any':
      return `u32(${a})`;
    case 'shl':
    case 'shlBy':
      return `${a} << ${b}`;
    case 'shr':
    case 'shrBy':
      return `${a} >> ${b}`;
    case 'lookup': {
      const entry = (index: string): string =>
        `extractBits(vec4u(${names.slice(1)})[${index} / 4u], ${index} % 4u * 8u, 8u)`;
      return [0, 8, 16, 24].map((shift) => `(${entry(`((${a} >> ${shift}u) & 15u)`)} << ${shift}u)`).join(' | ');
    }
    case 'countBits':
      return `countOneBits(${a})`;
    case 'select':
      return `select(${b}, ${a}, ${isMask(operands[2].type) ? c : `${c} != 0u`})`;
    case 'bitcast':
    case 'splat':
      return a;
    case 'toFloat':
      return bitsOf(`f32(i32(${a}))`);
    default:
      return INFIX[op] && `${a} ${INFIX[op]} ${b}`;
  }
}

/** `names` are the operands'. With `exact`, float arithmetic calls the functions of `EXACT_FLOATS`. */
export function operationText(operation: Operation, names: readonly string[], exact: boolean, zero: string): string {
  const { op, type, operands } = operation;
  const text =
    (exact && type === 'f32' ? exactArithmetic(op, names) : undefined) ??
    (operands[0].type === 'f32' ? floatOperation(operation, names, zero) : undefined) ??
    bitOperation(operation, names);
  if (text === undefined) throw new Error(`WGSL has no ${op} of ${operands[0].type}`);
  return text;
}
