import { advise, option } from '../../core/audience.js';
import { product } from '../../core/numbers.js';
import { findFormat, type DType } from '../../formats/dtypes.js';
import { byteLengthOf, isPacked, type Format } from '../../formats/format.js';
import type { ByteSource } from '../bytes/byte-source.js';
import type { Chunked, FormatReader, FormatWriter, OutgoingTensor, StoredTensor } from '../format.js';
import { fileError, quote, tensorError } from '../messages.js';
import { rowMajor } from '../stored/column-major.js';
import { batchesOf, packed, swapped, unpack, type ReadInto } from '../stored/elements.js';
import { checkStoredShape, elementFormat, SOLE_NAME, soleTensor } from '../stored/entries.js';
import { encodeHeader, readHeader, type Header } from './header.js';

const DTYPES_BY_CODE: ReadonlyMap<string, DType> = new Map([
  ['b1', 'bool'],
  ...[2, 4, 8].map((width) => [`f${width}`, `float${8 * width}`] as const),
  ...[1, 2, 4, 8].map((width) => [`i${width}`, `int${8 * width}`] as const),
  ...[1, 2, 4, 8].map((width) => [`u${width}`, `uint${8 * width}`] as const),
]);
const CODES_BY_DTYPE = new Map(Array.from(DTYPES_BY_CODE, ([code, dtype]) => [dtype, code]));

/** ml_dtypes saves float8_e5m2 as `f1`, which NumPy cannot load, and its other types as void: `V1` or `V2`. */
const E5M2_CODE = 'f1';

const codeOf = ({ descr }: Header): string => descr?.replace(/^[<>|=]/, '') ?? 'structured';
export const isVoid = (header: Header): boolean => /^V[124]$/.test(codeOf(header));

function whyUnreadable(header: Header): string {
  const code = codeOf(header);
  if (header.descr === undefined) return "is a structured array; in Python, save each field, as in a['x'], on its own";
  if (code.startsWith('O')) {
    const advice = 'in Python, save np.stack(a).astype(np.float32) if they are numbers, or a.astype(str)';
    return `holds pickled Python objects, which could run code and are never read; ${advice}`;
  }
  if (isVoid(header)) {
    const example = { V1: ', such as float8_e4m3fn', V2: ', such as bfloat16' }[code] ?? '';
    return `is ${code}, as ml_dtypes saves its types without their names; name it with ${option('dtype')}${example}`;
  }
  if (/^[US]/.test(code)) {
    const advice = `in an npz file, one list of str may be the ids, and ${advise({ program: 'open', command: '--tensor' })} reads the other arrays`;
    return `holds ${code[0] === 'U' ? 'text' : 'byte strings'}, not numbers; ${advice}`;
  }
  return `is ${quote(header.descr)}; only booleans, integers and floats of up to 64 bits can be read`;
}

/** Elements of `width` bytes, as they are stored but little-endian. They must be all that the file holds. */
export function elementsOf(source: ByteSource, { descr, shape, dataStart }: Header, width: number): ReadInto {
  const extra = source.byteLength - dataStart - product(shape) * width;
  if (extra < 0) throw fileError('INVALID_FILE', source.name, `is truncated: ${-extra} bytes are missing`);
  if (extra > 0) {
    const advice = 'if several arrays were saved to one file, save them with np.savez';
    throw fileError('INVALID_FILE', source.name, `has ${extra} trailing bytes after its array; ${advice}`);
  }
  const readInto: ReadInto = (target, offset) => source.readInto(target, dataStart + offset);
  return descr?.startsWith('>') ? swapped(readInto, descr[1] === 'U' ? 4 : width) : readInto;
}

/** `named` is the dtype of a void array. An array that cannot be read is listed, with its refusal. */
export function storedArray(
  source: ByteSource,
  header: Header,
  { name, named, inOrder }: { name: string; named?: DType; inOrder?: boolean },
): StoredTensor {
  const [file, { shape }, code] = [source.name, header, codeOf(header)];
  checkStoredShape(file, name, shape);
  const format = findFormat(isVoid(header) ? named : code === E5M2_CODE ? 'float8_e5m2' : DTYPES_BY_CODE.get(code));
  if (!format) {
    const refusal = fileError('UNSUPPORTED_DTYPE', file, whyUnreadable(header));
    const byteLength = source.byteLength - header.dataStart;
    const dtype = header.descr && !isVoid(header) ? `numpy ${code}` : code;
    return { name, dtype, shape, byteLength, refusal, readInto: () => Promise.reject(refusal) };
  }
  const width = Number(code.slice(1));
  if (width !== byteLengthOf(format, 1)) {
    throw fileError('INVALID_DTYPE', file, `is ${code}, of ${width} bytes an element, so it cannot be ${format.name}`);
  }
  let readInto = elementsOf(source, header, width);
  if (header.fortranOrder) readInto = rowMajor(file, readInto, { shape, width, inOrder });
  if (isPacked(format)) readInto = packed(readInto, format, product(shape));
  return { name, dtype: format.name, shape, byteLength: byteLengthOf(format, product(shape)), readInto };
}

/** A dtype names void arrays. Beside any other it could be taken for a conversion that does not happen. */
export function checkNamed(file: string, { name, dtype }: StoredTensor, named: DType | undefined): void {
  if (named === undefined || named === dtype) return;
  const problem = `is ${dtype}, and ${option('dtype')} only names void types; convert it with ${advise({ program: 'to()', command: '--to' })}`;
  throw tensorError('INVALID_ARGUMENT', file, name, problem);
}

export const reader: FormatReader = {
  async read(source, { options: { dtype: named }, shared }) {
    const header = await readHeader(source);
    const array = storedArray(source, header, { name: SOLE_NAME, named });
    if (array.refusal && !isVoid(header)) throw array.refusal;
    if (!shared?.includes('dtype')) checkNamed(source.name, array, named);
    return { tensors: [array], metadata: {}, notes: array.refusal ? [array.refusal.message] : [] };
  },
};

function descrOf(format: Format): string {
  const width = byteLengthOf(format, 1);
  const code = CODES_BY_DTYPE.get(format.name);
  return code ? `${width === 1 ? '|' : '<'}${code}` : `<V${width}`;
}

export interface EncodedArray extends Chunked {
  readonly byteLength: number;
}

export function encodeArray(file: string, tensor: OutgoingTensor): EncodedArray {
  const format = elementFormat(file, tensor);
  const header = encodeHeader(descrOf(format), tensor.shape);
  const count = product(tensor.shape);
  return {
    byteLength: header.length + count * byteLengthOf(format, 1),
    async *chunks() {
      yield header;
      if (!isPacked(format)) yield* tensor.chunks();
      else
        for await (const { bytes, size } of batchesOf(tensor.chunks(), format, count))
          yield unpack(bytes, format, size);
    },
  };
}

export const writer: FormatWriter = {
  layOut: (file, tensors) => [encodeArray(file, soleTensor(file, tensors))],
};
