/** An npz file is a zip archive of npy files. */
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { fromBytes } from '../../tensor/assembling.js';
import type { ByteSource } from '../bytes/byte-source.js';
import type { FormatReader, FormatWriter, RowIds, StoredTensor } from '../format.js';
import { chooseIdName, IdsNotFound } from '../ids.js';
import { PICKLE } from '../lookalikes.js';
import { fileError, quote, tensorError } from '../messages.js';
import { checkDistinct } from '../stored/entries.js';
import { encodeHeader, readHeader, type Header } from './header.js';
import { checkNamed, elementsOf, encodeArray, isVoid, storedArray, type EncodedArray } from './npy.js';
import { listMembers, MOST_MEMBERS } from './unzip.js';
import { zipped, type NewMember } from './zip.js';

const SUFFIX = '.npy';
const MOST_NAME_BYTES = 65_535 - SUFFIX.length;
const BATCH_BYTES = 1 << 20;
const LAST_CODE_POINT = 0x10ffff;

/** The characters that each string has room for, if the array is a list of strings. */
function stringLength({ descr = '', shape }: Header): number | undefined {
  const digits = /^[<>=]U([1-9]\d{0,5})$/.exec(descr)?.[1];
  return shape.length === 1 && digits ? Number(digits) : undefined;
}

/** NumPy's strings are UTF-32, padded with zeros. */
function idsOf(name: string, source: ByteSource, header: Header): RowIds {
  const [[count], length] = [header.shape, stringLength(header)!];
  const readInto = elementsOf(source, header, 4 * length);
  const step = Math.ceil(BATCH_BYTES / (4 * length));
  return {
    name,
    count,
    async *batches() {
      for (let first = 0; first < count; first += step) {
        const points = new Uint32Array(Math.min(step, count - first) * length);
        await readInto(new Uint8Array(points.buffer), 4 * length * first);
        if (points.some((point) => point > LAST_CODE_POINT))
          throw fileError('INVALID_FILE', source.name, 'is not text');
        yield times(points.length / length, (row) => {
          const padded = points.subarray(row * length, (row + 1) * length);
          const used = padded.subarray(0, padded.findLastIndex((point) => point !== 0) + 1);
          return Array.from(used, (point) => String.fromCodePoint(point)).join('');
        });
      }
    },
  };
}

const isIntegers = ({ descr = '', shape }: Header): boolean => shape.length === 1 && /^[<>=|][iu][1248]$/.test(descr);

/** As in JSON, one past 2^53 is a string. */
function integerIds({ name, dtype, shape: [count], byteLength, readInto }: StoredTensor): RowIds {
  return {
    name,
    count,
    async *batches() {
      for (let offset = 0; offset < byteLength; offset += BATCH_BYTES) {
        const bytes = new Uint8Array(Math.min(BATCH_BYTES, byteLength - offset));
        await readInto(bytes, offset);
        const ids = fromBytes(bytes, { dtype }).toArray() as (number | bigint)[];
        yield ids.map((id) => (Number.isSafeInteger(Number(id)) ? Number(id) : String(id)));
      }
    },
  };
}

async function encodeIds(ids: RowIds): Promise<EncodedArray> {
  let length = 1;
  for await (const batch of ids.batches()) for (const id of batch) length = Math.max(length, [...String(id)].length);
  const header = encodeHeader(`<U${length}`, [ids.count]);
  const step = Math.ceil(BATCH_BYTES / (4 * length));
  return {
    byteLength: header.length + 4 * length * ids.count,
    async *chunks() {
      yield header;
      for await (const batch of ids.batches()) {
        for (let first = 0; first < batch.length; first += step) {
          const some = batch.slice(first, first + step);
          const points = new Uint32Array(some.length * length);
          some.forEach((id, row) =>
            [...String(id)].forEach((char, at) => (points[row * length + at] = char.codePointAt(0)!)),
          );
          yield new Uint8Array(points.buffer);
        }
      }
    },
  };
}

export const reader: FormatReader = {
  async read(archive, { options: { dtype, dtypes = {}, id }, shared, own, signal }) {
    const file = archive.name;
    const members = await listMembers(archive);
    if (members.some(({ path }) => /(^|\/)data\.pkl$/.test(path))) {
      throw fileError('UNSUPPORTED_FORMAT', file, `is a PyTorch checkpoint, and so ${PICKLE}`);
    }
    const arrays = [];
    // An archive that was zipped again on a Mac has a hidden twin of each member.
    for (const { path, compressed, open } of members.filter(({ path }) => !/^__MACOSX\/|\.DS_Store$/.test(path))) {
      if (!path.endsWith(SUFFIX)) {
        const problem = `is a zip archive, but not an npz file: it holds ${quote(path)}; unpack it first`;
        throw fileError('UNSUPPORTED_FORMAT', file, problem);
      }
      signal?.throwIfAborted();
      const source = own(await open());
      arrays.push({ name: path.slice(0, -SUFFIX.length), source, header: await readHeader(source), compressed });
      await source.close?.();
    }
    checkDistinct(file, arrays);

    const lists = arrays.filter(({ header }) => stringLength(header)).map(({ name }) => name);
    const choices = [...lists, ...arrays.filter(({ header }) => isIntegers(header)).map(({ name }) => name)];
    const asked = choices.find((name) => name === id);
    if (id !== asked && !shared?.includes('id')) {
      const problem = `has no list of strings or integers named ${quote(id!)}; it has ${show(choices)}`;
      throw new IdsNotFound(file, problem);
    }
    const idName = asked ?? chooseIdName(lists) ?? (lists.length === 1 ? lists[0] : undefined);
    const named = new Map(Object.entries(dtypes));
    const dtypeServes = shared?.includes('dtype') || arrays.some(({ header }) => isVoid(header));
    const tensors: StoredTensor[] = [];
    let ids: RowIds | undefined;
    for (const { name, source, header, compressed: inOrder } of arrays) {
      if (
        name === idName &&
        arrays.some(
          (other) => other.name !== name && !stringLength(other.header) && other.header.shape[0] === header.shape[0],
        )
      ) {
        ids = isIntegers(header) ? integerIds(storedArray(source, header, { name })) : idsOf(name, source, header);
        continue;
      }
      tensors.push(storedArray(source, header, { name, named: named.get(name) ?? dtype, inOrder }));
      checkNamed(file, tensors.at(-1)!, named.get(name) ?? (dtypeServes ? undefined : dtype));
      named.delete(name);
    }
    for (const name of named.keys()) throw fileError('TENSOR_NOT_FOUND', file, `has no tensor ${quote(name)}`);
    return { tensors, metadata: {}, ids, notes: tensors.flatMap(({ refusal }) => refusal?.message ?? []) };
  },
};

/** Python cuts a member's name at a zero, and zip writers may rewrite a backslash or white space in front. */
function checkName(file: string, name: string): void {
  const fits = new TextEncoder().encode(name).length <= MOST_NAME_BYTES;
  if (fits && name.isWellFormed() && !/[\0\\]|^[\s/]|(^|\/)\.\.\/|^[a-z]:/i.test(name)) return;
  throw tensorError('INVALID_ARGUMENT', file, name, 'has a name that a zip archive cannot hold safely');
}

export const writer: FormatWriter = {
  layOut(file, tensors, { ids, options: { compress = false } }) {
    const named = ids ? [...tensors, ids] : tensors;
    if (named.length > MOST_MEMBERS) {
      throw fileError('TOO_LARGE', file, `would have more than the limit of ${MOST_MEMBERS} members`);
    }
    checkDistinct(file, named);
    for (const { name } of named) checkName(file, name);
    const arrays = tensors.map((tensor) => ({ path: tensor.name + SUFFIX, ...encodeArray(file, tensor) }));
    async function* members(): AsyncGenerator<NewMember> {
      yield* arrays;
      if (ids) yield { path: ids.name + SUFFIX, ...(await encodeIds(ids)) };
    }
    return [{ chunks: () => zipped(members(), compress) }];
  },
};
