/** Reads and writes codes. No two threads write one word, so narrow codes are written in runs that fill words. */
import { greatestCommonDivisor, powerOfTwo, times } from '../../core/numbers.js';
import type { Format } from '../../formats/format.js';
import type { View } from '../../kernels/view.js';
import { scalarView } from '../../ops/buffers.js';
import { hex } from './operations.js';
import { wordsType, type Shader } from './shader.js';

/** One element of the host's memory, which travels in the uniform block. */
export interface HostScalar extends View {
  readonly onHost: true;
}

export const isOnDevice = (view: View): boolean => !view.counts && !('onHost' in view);

export function constantOf(value: number, format: Format): HostScalar {
  return { ...scalarView(value, format), onHost: true };
}

/** The fewest codes that fill whole words. */
export function codesPerRun({ storageBits }: Format): number {
  return 32 / greatestCommonDivisor(storageBits, 32);
}

/** The same codes, each in a word of its own. */
export function inWords(format: Format): Format {
  return format.storageBits === 32 ? format : { ...format, storageBits: 32 };
}

/** The words of a run of codes, and the widest vector that divides them. */
function spanOf({ storageBits }: Format, count: number): { words: number; width: number } {
  const words = (count * storageBits) / 32;
  return { words, width: greatestCommonDivisor(words, 4) };
}

const masked = (bits: string, width: number): string =>
  width < 32 ? `(${bits} & ${hex(powerOfTwo(width) - 1)})` : bits;

/** The code of one element. A count's address leaves out its offset, which may pass 32 bits. */
export function readCode(shader: Shader, view: View, address: string): string {
  const { format, counts, offset } = view;
  if ('onHost' in view) return shader.uniform(view);
  if (counts) {
    const low = shader.let(`${shader.uniform(offset % powerOfTwo(32))} + ${address}`);
    if (counts === 'low') return low;
    return shader.let(`${shader.uniform(Math.floor(offset / powerOfTwo(32)))} + u32(${low} < ${address})`);
  }
  const [bits, run] = [format.storageBits, codesPerRun(format)];
  const wordAt = (index: string): string => shader.element(view.storage, index);
  if (bits === 32) return shader.let(wordAt(address));
  const [at, bit] = [shader.let(`${address} / ${run}u`), shader.let(`${address} % ${run}u * ${bits}u`)];
  if (32 % bits === 0) return shader.let(masked(`(${wordAt(at)} >> ${bit})`, bits));
  const word = shader.let(`${at} * ${spanOf(format, run).words}u + ${bit} / 32u`);
  const shift = shader.let(`${bit} % 32u`);
  const joined = `((${wordAt(word)} >> ${shift}) | ((${wordAt(`${word} + 1u`)} << 1u) << (31u - ${shift})))`;
  return shader.let(masked(joined, bits));
}

/** The words of so many consecutive codes, at an address that is a multiple of the count. */
export function readWords(shader: Shader, { format, storage }: View, address: string, count: number): string[] {
  const { words, width } = spanOf(format, count);
  const first = shader.let(`${address} / ${count}u * ${words / width}u`);
  const vectors = times(words / width, (at) => shader.let(shader.element(storage, `${first} + ${at}u`, width)));
  return width === 1 ? vectors : vectors.flatMap((vector) => times(width, (at) => `${vector}[${at}]`));
}

/** The codes in those words. */
export function readRun(shader: Shader, view: View, address: string, count: number): string[] {
  const [words, bits] = [readWords(shader, view, address, count), view.format.storageBits];
  return times(count, (index) => {
    const [at, shift] = [Math.floor((index * bits) / 32), (index * bits) % 32];
    const low = `(${words[at]} >> ${shift}u)`;
    return masked(shift + bits > 32 ? `(${low} | (${words[at + 1]} << ${32 - shift}u))` : low, bits);
  });
}

/** Writes consecutive codes that fill whole words, at an address that is a multiple of their count. */
export function writeRun(shader: Shader, { format, storage }: View, address: string, codes: readonly string[]): void {
  const { words, width } = spanOf(format, codes.length);
  const bits = format.storageBits;
  const parts = times(words, (): string[] => []);
  codes.forEach((given, index) => {
    // Only an integer's upper bits may be set.
    const code = format.kind === 'integer' ? masked(given, format.bits) : given;
    const [at, shift] = [Math.floor((index * bits) / 32), (index * bits) % 32];
    parts[at].push(`(${code} << ${shift}u)`);
    if (shift + bits > 32) parts[at + 1].push(`(${code} >> ${32 - shift}u)`);
  });
  const [array, first] = [
    shader.buffer(storage, width, 'read_write'),
    `${address} / ${codes.length}u * ${words / width}u`,
  ];
  for (let at = 0; at < words / width; at++) {
    const vector = parts.slice(at * width, (at + 1) * width).map((part) => part.join(' | '));
    shader.line(`${array}[${first} + ${at}u] = ${wordsType(width)}(${vector.join(', ')});`);
  }
}
