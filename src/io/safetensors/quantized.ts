/**
 * Our layout for quantised tensors, which docs/files.md specifies. Codes and their companions are ordinary tensors,
 * and one metadata key for each quantised tensor says how they go together.
 */
import { show } from '../../core/errors.js';
import { roundUp } from '../../core/numbers.js';
import { findFormat, UINT8 } from '../../formats/dtypes.js';
import { BIT_ORDERS, type BitOrder } from '../../formats/layouts.js';
import {
  findScheme,
  ROTATION_SIDES,
  rowBytesOf,
  SCALE_DTYPES,
  sideFormatsOf,
  type Scheme,
} from '../../formats/schemes.js';
import { sameShape } from '../../ops/shapes.js';
import { ROLES, type Contents, type Entry, type Quantization, type Role, type StoredTensor } from '../format.js';
import { isSizes, parseJsonObject } from '../json.js';
import { quote, tensorError } from '../messages.js';
import { checkStoredShape } from '../stored/entries.js';
import { checkVersion } from '../versions.js';
import { bitsOf } from './layout.js';

export const DESCRIPTION_PREFIX = 'demitensor.quantized.';
/** Version 2 adds affine scales of 16 bits, and is written only for those. */
const VERSION = 2;

const SUFFIXES: Record<Role | 'padding', string> = {
  zeroPoints: '_zero_point',
  scales: '_scale',
  outerScales: '_outer_scale',
  residualNorms: '_residual_norm',
  projections: '_projection',
  centre: '_centre',
  signs: '_signs',
  padding: '_padding',
};

/** Codes of a byte each keep their dtype, so that other readers can multiply them by the scales. */
function codesOf(dtype: string, shape: readonly number[]): Pick<Entry, 'dtype' | 'shape'> {
  if (findFormat(dtype)?.bits === 8) return { dtype, shape };
  return { dtype: UINT8.name, shape: shape.with(-1, rowBytesOf(findScheme(dtype)!, shape.at(-1)!)) };
}

/** One tensor of a file, and where its bytes come from. */
export interface Member<T> extends Entry {
  readonly piece: T | Uint8Array;
  readonly alignment?: number;
}

/**
 * The tensors that stand for a quantised one, and its metadata. Scales are known only once the codes have been made,
 * so they cannot move to the front as other wide tensors do, and padding aligns them instead.
 */
export function disassemble<T extends Entry>(
  entry: T,
  takenNames: Set<string>,
): { members: Member<T>[]; description: [key: string, value: string] } {
  const { name, dtype, shape, byteLength } = entry;
  const { blockSize, bitOrder, companions } = entry.quantization!;
  const { apart } = findScheme(dtype)!;
  const version = apart && companions.get('scales')!.dtype !== apart.scales.name ? VERSION : 1;
  const fields: Record<string, unknown> = { version, dtype, shape, blockSize, bitOrder };
  const members: Member<T>[] = [{ name, ...codesOf(dtype, shape), byteLength, piece: entry }];
  let [end, isAligned] = [byteLength, false];
  const add = (
    role: keyof typeof SUFFIXES,
    { dtype, shape, byteLength }: Omit<Entry, 'name'>,
    piece: T | Uint8Array,
  ): void => {
    let own = name + SUFFIXES[role];
    while (takenNames.has(own)) own += '_';
    takenNames.add(own);
    fields[role] = own;
    members.push({ name: own, dtype, shape, byteLength, piece });
    end += byteLength;
  };
  for (const [role, companion] of companions) {
    // Two bfloat16 companions fill whole words, so one padding serves all that follow.
    const gap = isAligned || bitsOf(companion.dtype)! <= 8 ? 0 : roundUp(end, 4) - end;
    isAligned ||= bitsOf(companion.dtype)! > 8;
    if (gap > 0) add('padding', { dtype: UINT8.name, shape: [gap], byteLength: gap }, new Uint8Array(gap));
    add(role, companion, companion);
  }
  return { members, description: [DESCRIPTION_PREFIX + name, JSON.stringify(fields)] };
}

type Fields = ReadonlyMap<string, unknown>;

/** Checks what a description says of the tensor itself. */
function readCoding(
  file: string,
  name: string,
  fields: Fields,
): Omit<Quantization<never>, 'companions'> & { scheme: Scheme; shape: number[] } {
  const { version, dtype, shape, blockSize, bitOrder } = Object.fromEntries(fields);
  checkVersion(file, `tensor ${quote(name)}`, version, VERSION);
  const scheme = findScheme(dtype);
  if (!scheme) {
    const problem = `is quantised as ${show(dtype)}, which this demitensor does not know; a later one may`;
    throw tensorError('UNSUPPORTED_FORMAT', file, name, problem);
  }
  const { family, multiple } = scheme;
  const settings = family === 'binary' ? ['bitOrder'] : scheme.apart ? ['blockSize'] : [];
  const known = ['version', 'dtype', 'shape', 'padding', ...settings, ...Object.keys(sideFormatsOf(scheme))];
  const fits = {
    shape: isSizes(shape) && shape.length > 0 && shape.at(-1)! % multiple === 0,
    blockSize:
      family === 'affine'
        ? blockSize === undefined || (isSizes([blockSize]) && blockSize !== 0)
        : !scheme.apart || blockSize === multiple,
    bitOrder: family !== 'binary' || BIT_ORDERS.includes(bitOrder as BitOrder),
  };
  const wrong =
    [...fields.keys()].find((key) => !known.includes(key)) ?? Object.entries(fits).find(([, fit]) => !fit)?.[0];
  if (wrong !== undefined) {
    throw tensorError(
      'INVALID_FILE',
      file,
      name,
      `is ${scheme.name}, whose ${quote(wrong)} cannot be ${show(fields.get(wrong))}`,
    );
  }
  checkStoredShape(file, name, shape as number[]);
  return {
    scheme,
    shape: shape as number[],
    blockSize: blockSize as number | undefined,
    bitOrder: bitOrder as BitOrder | undefined,
  };
}

/** Takes the companions out of `loose`. */
function assembleOne(
  file: string,
  codes: StoredTensor,
  description: string,
  loose: Map<string, StoredTensor>,
): StoredTensor {
  const { name } = codes;
  const fields = parseJsonObject(new TextEncoder().encode(description), file, `the description of ${quote(name)}`);
  const { scheme, shape, blockSize, bitOrder } = readCoding(file, name, fields);
  const check = (role: string, found: StoredTensor, dtype: string, ...shapes: (readonly number[])[]): void => {
    if (found.dtype === dtype && shapes.some((each) => sameShape(found.shape, each))) return;
    const problem = `its ${role} must be ${dtype} ${show(shapes[0])}, not ${found.dtype} ${show(found.shape)}`;
    throw tensorError('INVALID_FILE', file, name, `is ${scheme.name} ${show(shape)}, so ${problem}`);
  };
  const stored = codesOf(scheme.name, shape);
  check('codes', codes, stored.dtype, stored.shape);

  const companions = new Map<Role, StoredTensor>();
  const formats = sideFormatsOf(scheme);
  for (const role of ROLES.filter((each) => formats[each] && (each !== 'zeroPoints' || fields.has(each)))) {
    const companion = loose.get(fields.get(role) as string);
    if (!companion) throw tensorError('INVALID_FILE', file, name, `has lost its ${role}, ${show(fields.get(role))}`);
    const groups = blockSize && role !== 'outerScales' ? Math.ceil(shape.at(-1)! / blockSize) : 1;
    const own = ROTATION_SIDES.includes(role) ? shape.slice(-1) : shape.with(-1, groups);
    const mayBeNarrow = role === 'scales' && scheme.family === 'affine' && fields.get('version') !== 1;
    const dtype = SCALE_DTYPES.find((each) => mayBeNarrow && each === companion.dtype) ?? formats[role]!.name;
    check(role, companion, dtype, own, ...(scheme.apart ? [[groups]] : []));
    companions.set(role, companion);
    loose.delete(companion.name);
  }
  const padding = loose.get(fields.get('padding') as string);
  if (padding) {
    check('padding', padding, UINT8.name, [1], [2], [3]);
    loose.delete(padding.name);
  }
  return { ...codes, dtype: scheme.name, shape, quantization: { blockSize, bitOrder, companions } };
}

/** A description whose tensor is absent is passed over, since tools copy metadata to every shard. */
export function assemble(file: string, { tensors, metadata }: Contents): Contents {
  const descriptionOf = ({ name }: StoredTensor): string | undefined => metadata[DESCRIPTION_PREFIX + name] as string;
  const loose = new Map(tensors.filter((each) => descriptionOf(each) === undefined).map((each) => [each.name, each]));
  const assembled = tensors.map((each) => {
    const description = descriptionOf(each);
    return description === undefined ? each : assembleOne(file, each, description, loose);
  });
  return {
    tensors: assembled.filter(({ name, quantization }) => quantization ?? loose.has(name)),
    metadata: Object.fromEntries(Object.entries(metadata).filter(([key]) => !key.startsWith(DESCRIPTION_PREFIX))),
  };
}
