/** Files that get mistaken for ones that we read, and what to tell their owners. */
import { readBytes } from './bytes/source.js';
import type { ByteSource } from './bytes/byte-source.js';
import { fileError } from './messages.js';

const HEAD_BYTES = 64;
export const GZIP_SIGNATURE = '\x1f\x8b\x08';
export const PICKLE =
  'a Python pickle, which could run code and is never read; in Python, load it and write it with ' +
  'safetensors.torch.save_file or np.savez';

const WEB_PAGE_STARTS = ['<!doctype', '<!DOCTYPE', '<html'];

const LOOKALIKES: readonly [signature: string, explanation: string][] = [
  ['version https://git-lfs', 'is a Git LFS pointer, not the file itself; fetch that with "git lfs pull"'],
  ['\x89HDF', 'is an HDF5 file, which cannot be read; in Python, write its arrays with np.savez'],
  ['FEA1', 'is version 1 of Feather, which cannot be read; write it again with pyarrow.feather.write_feather'],
  ...['\x02', '\x03', '\x04', '\x05'].map((protocol): [string, string] => [`\x80${protocol}`, `is ${PICKLE}`]),
  [GZIP_SIGNATURE, 'is compressed with gzip; unpack it first'],
  ...WEB_PAGE_STARTS.map((tag): [string, string] => [
    tag,
    'is a web page, not the file that it describes; download the raw file',
  ]),
];

export function readHead(source: ByteSource): Promise<Uint8Array> {
  return readBytes(source, 0, Math.min(HEAD_BYTES, source.byteLength));
}

const startOf = (head: Uint8Array): string => String.fromCharCode(...head).trimStart();

export function isWebPage(head: Uint8Array): boolean {
  const start = startOf(head);
  return WEB_PAGE_STARTS.some((tag) => start.startsWith(tag));
}

export function checkNotLookalike(head: Uint8Array, file: string): void {
  if (head.length === 0) throw fileError('INVALID_FILE', file, 'is empty');
  const start = startOf(head);
  const match = LOOKALIKES.find(([signature]) => start.startsWith(signature));
  if (match) throw fileError('UNSUPPORTED_FORMAT', file, match[1]);
}

/** Those that start as text does, or whose names could promise something else. */
const FOREIGN_KINDS: readonly [signature: string, kind: string][] = [
  ['%PDF-', 'a PDF document'],
  ['\x89PNG', 'a PNG image'],
  ['\xff\xd8\xff', 'a JPEG image'],
  ['SQLite format', 'an SQLite database'],
  ['MATLAB ', 'a MATLAB file'],
  ['\xd0\xcf\x11\xe0', 'an Excel or Word document'],
  ['\x28\xb5\x2f\xfd', 'compressed with zstd'],
  ['\xfd7zXZ', 'compressed with xz'],
];

export function foreignKindOf(start: string): string | undefined {
  return FOREIGN_KINDS.find(([signature]) => start.startsWith(signature))?.[1];
}
