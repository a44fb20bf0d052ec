/** Which format a file has: by its contents for reading, and by its name for writing. */
import { checkChoice } from '../core/arguments.js';
import { advise, option } from '../core/audience.js';
import type { ByteSource } from './bytes/byte-source.js';
import type { FileFormat, Readable, Writable } from './format.js';
import { checkNotLookalike, foreignKindOf, readHead } from './lookalikes.js';
import { fileError } from './messages.js';
import type { ReaderOptions, WriterOptions } from './options.js';
import { FORMATS, RAW, SAFETENSORS } from './registry.js';
import { GZIP_EXTENSION } from './unpacking.js';

export const READABLE = FORMATS.filter((format): format is Readable => format.reader !== undefined);
export const WRITABLE = FORMATS.filter((format): format is Writable => format.writer !== undefined);

/** Names that promise a format that cannot be written. */
const FOREIGN_EXTENSION =
  /\.(pt[eh]?|ckpt|pkl|pickle|joblib|onnx|pb|tflite|keras|mlmodel|msgpack|ggml|h5|hdf5?|nc|zarr|mat|rds|avro|orc|lance|faiss|index|[fiu]8?bin|vec|emb|xls[xm]?|ods|db|sqlite3?|ya?ml|html?|pdf|png|jpe?g|bz2|xz|zst|lz4|zip|tar|7z)$/i;
/** Names that could be any of several formats. */
const VAGUE_EXTENSION = /\.(bin|dat)$/i;

/** What reports call a format. */
export function familyOf({ name, family = name }: FileFormat): string {
  return family;
}

function named<T extends FileFormat>(operation: string, formats: readonly T[], name: string): T {
  const names = formats.map((format) => format.name);
  return formats[names.indexOf(checkChoice(operation, 'format', name, names))];
}

/** What a name promises of the file once it is unpacked. */
const plainName = (name: string): string => name.replace(GZIP_EXTENSION, '');

/** Whether it is data that can start with anything. */
export function isHeaderless(name: string, { format, layout, shape }: ReaderOptions): boolean {
  return (
    Boolean(layout ?? shape) || /^(raw|cereal|cereal-portable)$/.test(format ?? '') || /\.(raw|cereal)$/i.test(name)
  );
}

export async function formatToRead(operation: string, source: ByteSource, options: ReaderOptions): Promise<Readable> {
  if (options.format !== undefined) return named(operation, READABLE, options.format);
  const { name, byteLength } = source;
  const promised = READABLE.find(({ extension }) => extension?.test(plainName(name)));
  // Headerless data can start with anything.
  if (options.layout || options.shape || promised === RAW) return promised ?? (RAW as Readable);
  const head = await readHead(source);
  const clues = { name: plainName(name), byteLength, head, start: String.fromCharCode(...head) };
  const recognized = READABLE.find(({ recognizes }) => recognizes?.(clues));
  if (recognized) return recognized;
  checkNotLookalike(head, name);
  const kind = foreignKindOf(clues.start);
  if (kind)
    throw fileError('UNSUPPORTED_FORMAT', name, `is ${kind}, not one of the formats that are read; ${formatsRead()}`);
  const likely = promised ?? READABLE.find(({ resembles }) => resembles?.(clues));
  if (likely) return likely;
  if (options.dtype || VAGUE_EXTENSION.test(clues.name)) return RAW as Readable;
  // The safetensors reader says best what is wrong with a file whose header is cut or has a wrong length.
  if (byteLength <= 8 || clues.start.startsWith('{"', 8)) return SAFETENSORS as Readable;
  throw fileError('UNSUPPORTED_FORMAT', name, `is in no format that is read; ${formatsRead()}`);
}

const formatsRead = (): string => `those are ${[...new Set(READABLE.map(familyOf))].join(', ')}`;

function promisedFormat(operation: string, file: string, format: string | undefined, usual: FileFormat): Writable {
  if (format !== undefined) return named(operation, WRITABLE, format);
  const promised = WRITABLE.find(({ extension }) => extension?.test(plainName(file)));
  if (promised) return promised;
  if (VAGUE_EXTENSION.test(file) || GZIP_EXTENSION.test(file)) {
    const advice = `name one, such as raw, lbann or safetensors, with ${advise({ program: option('format'), command: '--out-format' })}`;
    throw fileError('UNSUPPORTED_FORMAT', file, `could be any of several formats; ${advice}`);
  }
  const extension = FOREIGN_EXTENSION.exec(file)?.[0];
  if (!extension) return usual as Writable;
  const advice = 'name a file such as .safetensors, .gguf, .npz or .jsonl';
  throw fileError('UNSUPPORTED_FORMAT', file, `cannot write ${extension} files; ${advice}`);
}

/** `usual` is for a name that promises nothing. */
export function formatToWrite(operation: string, file: string, options: WriterOptions, usual = SAFETENSORS): Writable {
  const format = promisedFormat(operation, file, options.format, usual);
  const { specialization } = format;
  return specialization?.writerOptions?.some((name) => options[name] !== undefined) ? specialization : format;
}

/** Options that every format takes. */
const GENERAL = ['format', 'timeout', 'headers', 'fetch'];

/** An option that does nothing is probably a mistake about the file. */
export function idleOption(
  options: ReaderOptions | WriterOptions,
  taken: readonly string[],
): keyof typeof options | undefined {
  const names = Object.keys(options) as (keyof typeof options)[];
  return names.find((name) => !GENERAL.includes(name) && !taken.includes(name));
}

export function checkTaken(
  file: string,
  format: FileFormat,
  options: ReaderOptions | WriterOptions,
  taken: readonly string[] = [],
): void {
  const idle = idleOption(options, taken);
  if (idle) throw fileError('INVALID_ARGUMENT', file, `${option(idle)} does nothing for ${familyOf(format)}`);
}
