import assert from 'node:assert/strict';
import { fromBytes } from '../../src/index.js';
import type { VespaTensor } from '../../src/interop/vespa/index.js';
import type { Random } from '../support/random.js';

export const CELLS = {
  double: { dtype: 'float64', bytes: 8 },
  float: { dtype: 'float32', bytes: 4 },
  bfloat16: { dtype: 'bfloat16', bytes: 2 },
  int8: { dtype: 'int8', bytes: 1 },
} as const;

export const bytesOf = (hex: string) => new Uint8Array(Buffer.from(hex.replace(/^0x| /g, ''), 'hex'));
export const hexOf = (bytes: Uint8Array) => Buffer.from(bytes).toString('hex').toUpperCase();

/** For `deepEqual`, which cannot see into a Tensor. */
export const plain = ({ type, labels, values }: VespaTensor) => ({ type, labels, values: values.toArray() });

export function refuses(action: () => unknown, code: string, message: RegExp) {
  assert.throws(action, { name: 'DemitensorError', code, message });
}

/** The dimensions of a type in canonical text. A mapped one has no size. */
export function dimensionsOf(type: string) {
  return Array.from(type.matchAll(/(\w+)(?:\{\}|\[(\d+)\])/g), ([, name, size]) => ({
    name,
    size: size === undefined ? undefined : Number(size),
  }));
}

/** Every cell, as its labels in the order of the dimensions and its value. */
export function cellsOf({ type, labels, values }: VespaTensor): [string[], number][] {
  const dimensions = dimensionsOf(type);
  return Array.from(values.toFloat64Array(), (value, position) => {
    const indices = dimensions
      .filter(({ size }) => size)
      .reduceRight((found: string[], { size }) => {
        const index = position % size!;
        position = (position - index) / size!;
        return [String(index), ...found];
      }, []);
    const own = [...(labels[position] ?? [])];
    return [dimensions.map(({ size }) => (size ? indices : own).shift()!), value];
  });
}

/** Equal as Vespa sees them: blocks have no order. */
export function assertSame(actual: VespaTensor, expected: VespaTensor, change = (value: number) => value) {
  const keyed = (tensor: VespaTensor, map = (value: number) => value) =>
    cellsOf(tensor)
      .map(([labels, value]) => [JSON.stringify(labels), map(value)] as const)
      .sort(([left], [right]) => (left < right ? -1 : 1));
  assert.equal(actual.type, expected.type);
  assert.deepEqual(keyed(actual), keyed(expected, change));
}

const NAMES = ['B', '_', 'a', 'd10', 'd2', 'n'.repeat(130), 'x'];
const LABELS = ['a', 'b c', '7', '007', '-1', 'blåbær', '日本語', '😀', '\ufeffz', "it's", '"q"', 'a:b,{c}]', '\\n\n']
  .concat(['cells', 'blocks', 'values', 'type', '__proto__'])
  .concat(['é'.repeat(64), 'l'.repeat(127)]);
const SPECIAL_CELLS = {
  double: ['7FF8000000000000', '7FF0000000000000', 'FFF0000000000000', '8000000000000000', '0000000000000001'],
  float: ['7FC00000', '7F800000', 'FF800000', '80000000', '00000001', '7F7FFFFF'],
  bfloat16: ['7FC0', '7F80', 'FF80', '8000', '0001', '7F7F'],
  int8: ['80', '7F', 'FF', '00'],
};

/** Any kind of tensor, whose cells are random bits. Its only NaN is the usual one. */
export function randomTensor(random: Random): VespaTensor {
  const cell = random.pick(Object.keys(CELLS) as (keyof typeof CELLS)[]);
  const { dtype, bytes } = CELLS[cell];
  const names = NAMES.filter(() => random.integer(0, 9) < 3).slice(0, 4);
  const long = random.integer(0, 15);
  const sizes = names.map((_, at) =>
    random.integer(0, 2) === 0 ? undefined : at === long ? random.pick([127, 128, 300]) : random.integer(1, 3),
  );
  const mapped = sizes.filter((size) => !size);
  const addresses = Array.from({ length: mapped.length && random.integer(0, 4) }, () =>
    JSON.stringify(mapped.map(() => random.pick(LABELS))),
  );
  const labels = Array.from(new Set(addresses), (each) => JSON.parse(each));
  const shape = [...(mapped.length > 0 ? [labels.length] : []), ...sizes.filter((size) => size !== undefined)];
  const special = (at: number) => bytesOf(SPECIAL_CELLS[cell][at % SPECIAL_CELLS[cell].length]).reverse();
  const data = random.bytes(shape.reduce((total, size) => total * size, bytes));
  const values = fromBytes(data, { dtype, shape });
  values.toFloat64Array().forEach((value, at) => {
    if (Number.isNaN(value) || random.integer(0, 9) === 0) data.set(special(random.uint32()), at * bytes);
  });
  const list = names.map((name, at) => name + (sizes[at] ? `[${sizes[at]}]` : '{}')).join();
  return { type: `tensor${cell === 'double' ? '' : `<${cell}>`}(${list})`, labels, values };
}
