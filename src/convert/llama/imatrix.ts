/** llama.cpp's importance matrices: for each weight, the mean square of each of its inputs over some text. */
import { option } from '../../core/audience.js';
import { product } from '../../core/numbers.js';
import { outputFor, type Destination } from '../../io/bytes/sink.js';
import { openSource, readBytes, type Source } from '../../io/bytes/source.js';
import type { StoredTensor, Writable } from '../../io/format.js';
import { fileError, quote, tensorError } from '../../io/messages.js';
import type { Metadata } from '../../io/metadata.js';
import { outgoingTensor } from '../../io/outgoing.js';
import { contentsOf, readTensor, type OpenContents } from '../../io/reading.js';
import { GGUF } from '../../io/registry.js';
import { writeFile } from '../../io/writing.js';
import { Settings } from '../../models/settings.js';
import type { Step } from '../../reports/planning/plan.js';
import { takesImportance } from '../../reports/planning/target.js';
import { tensor } from '../../tensor/creation.js';
import type { InputOptions } from '../input.js';

/** By a weight's name. A stack of experts has one's values after another's. */
export type Importance = ReadonlyMap<string, Float32Array>;

export interface Imatrix {
  /** What messages call it. */
  readonly name: string;
  readonly importance: Importance;
  /** The texts that it was measured on, and in how many pieces. */
  readonly datasets: readonly string[];
  readonly chunks: number;
}

const [SUMS, COUNTS] = ['.in_sum2', '.counts'];
const KEYS = 'quantize.imatrix.';
/** The older format is read whole. The largest models' files have a few hundred megabytes. */
const MOST_LEGACY_BYTES = 2 ** 31 - 1;

/** A path would tell whoever gets the model about its maker's machine. */
const baseName = (path: string): string => path.split(/[/\\]/).at(-1)!;

async function fromGguf(file: OpenContents): Promise<Imatrix> {
  const byName = new Map(file.tensors.map((stored) => [stored.name, stored]));
  const valuesOf = async (stored: StoredTensor): Promise<Float32Array> =>
    (await readTensor(file.name, stored)).to('float32').toFloat32Array();
  const importance = new Map<string, Float32Array>();
  for (const stored of file.tensors.filter(({ name }) => name.endsWith(SUMS))) {
    const name = stored.name.slice(0, -SUMS.length);
    const counted = byName.get(name + COUNTS);
    const width = counted ? product(stored.shape) / product(counted.shape) : NaN;
    if (!counted || !Number.isInteger(width))
      throw tensorError('INVALID_FILE', file.name, stored.name, `has no ${quote(name + COUNTS)} that goes with it`);
    const [sums, counts] = [await valuesOf(stored), await valuesOf(counted)];
    // An expert that no token reached has nothing to tell.
    const meanAt = (sum: number, count: number): number => (count === 0 ? 1 : sum / count);
    importance.set(
      name,
      sums.map((sum, at) => meanAt(sum, counts[Math.floor(at / width)])),
    );
  }
  if (importance.size === 0)
    throw fileError('INVALID_FILE', file.name, `is no importance matrix: no tensor's name ends in ${SUMS}`);
  const keys = new Settings(file.name, file.metadata).under('imatrix');
  const datasets = Array.from(keys.list('datasets', []), String);
  return { name: file.name, importance, datasets, chunks: keys.integer('chunk_count', 0) };
}

function fromLegacy(name: string, bytes: Uint8Array): Imatrix {
  const invalid = (): Error =>
    fileError('INVALID_FILE', name, "is not a whole importance matrix in either of llama.cpp's formats");
  let at = 0;
  const take = (length: number): Uint8Array => {
    if (length > bytes.length - at) throw invalid();
    return bytes.slice(at, (at += length));
  };
  const count = (): number => new DataView(take(4).buffer).getUint32(0, true);
  const text = (): string => new TextDecoder().decode(take(count()));
  const importance = new Map<string, Float32Array>();
  for (let left = count(); left > 0; left--) {
    const [weight, calls, sums] = [text(), count(), new Float32Array(take(4 * count()).buffer)];
    if (sums.length === 0) throw invalid();
    importance.set(
      weight,
      sums.map((sum) => sum / (calls || 1)),
    );
  }
  if (importance.size === 0) throw invalid();
  // The oldest files end here.
  const chunks = at < bytes.length ? count() : 0;
  return { name, importance, chunks, datasets: at < bytes.length ? [text()] : [] };
}

export async function readImatrix(
  given: Source,
  { signal, timeout, headers, fetch }: InputOptions = {},
): Promise<Imatrix> {
  const source = await openSource('convert', given, { signal, timeout, headers, fetch });
  let close = async (): Promise<void> => source.close?.();
  try {
    const start = await readBytes(source, 0, Math.min(4, source.byteLength));
    if (String.fromCharCode(...start) === 'GGUF') {
      const file = await contentsOf('convert', source, { signal });
      close = () => file.close();
      return await fromGguf(file);
    }
    if (source.byteLength > MOST_LEGACY_BYTES)
      throw fileError('TOO_LARGE', source.name, 'is too large to be an importance matrix');
    return fromLegacy(source.name, await readBytes(source, 0, source.byteLength));
  } finally {
    await close();
  }
}

/** Throws unless the matrix was made for this model, and some step has a use for it. */
export function checkImatrix({ name: file, importance }: Imatrix, steps: readonly Step[]): void {
  const known = steps.filter(({ stored }) => importance.has(stored.name));
  if (known.length === 0) {
    const problem = `${option('imatrix')} matches no tensor of the model; its first is ${quote([...importance.keys()][0])}`;
    throw fileError('TENSOR_NOT_FOUND', file, problem);
  }
  if (!known.some(({ target }) => takesImportance(target)))
    throw fileError(
      'INVALID_ARGUMENT',
      file,
      `${option('imatrix')} does nothing, since none of its tensors is quantised by a search`,
    );
  for (const { stored } of known) {
    const { name, shape } = stored;
    const values = importance.get(name)!;
    const columns = shape.at(-1) ?? 1;
    const needed = columns * product(shape.slice(0, -2));
    if (values.length !== needed)
      throw tensorError(
        'INVALID_SHAPE',
        file,
        name,
        `has ${values.length} values, but the model's has ${needed} inputs; the matrix is another model's`,
      );
    if (!values.every((value) => value >= 0 && value < Infinity))
      throw tensorError('INVALID_FILE', file, name, 'has an importance that is negative or not finite');
  }
}

/** With the keys in which `llama-quantize` records a matrix, in place of any earlier ones. */
export function withImatrixKeys(metadata: Metadata, { name, importance, datasets, chunks }: Imatrix): Metadata {
  const result = { ...metadata };
  for (const key of Object.keys(result)) if (key.startsWith(KEYS)) delete result[key];
  return {
    ...result,
    [`${KEYS}file`]: baseName(name),
    ...(datasets[0] && { [`${KEYS}dataset`]: baseName(datasets[0]) }),
    [`${KEYS}entries_count`]: importance.size,
    ...(chunks > 0 && { [`${KEYS}chunks_count`]: chunks }),
  };
}

export interface Measured {
  readonly importance: Importance;
  /** How many tokens the means are over, and how many went through the model at a time. */
  readonly tokens: number;
  readonly chunkSize: number;
  readonly datasets: readonly string[];
}

/** Writes the GGUF that `llama-quantize --imatrix` reads. */
export async function writeImatrix(
  destination: Destination,
  { importance, tokens, chunkSize, datasets }: Measured,
  { force = false, signal }: { force?: boolean; signal?: AbortSignal } = {},
): Promise<void> {
  const tensors = [...importance].flatMap(([name, means]) => [
    outgoingTensor(name + SUMS, tensor(means.map((mean) => mean * tokens))),
    outgoingTensor(name + COUNTS, tensor(Float32Array.of(tokens))),
  ]);
  const metadata = {
    'general.type': 'imatrix',
    'imatrix.datasets': datasets.map(baseName),
    'imatrix.chunk_count': Math.ceil(tokens / chunkSize),
    'imatrix.chunk_size': chunkSize,
  };
  await writeFile(outputFor('convert', destination, { replace: force }), tensors, {
    format: GGUF as Writable,
    options: {},
    metadata,
    signal,
  });
}
