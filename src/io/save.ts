import { checkInteger, invalidArgument, readOptions } from '../support/arguments.js';
import { DemitensorError } from '../support/errors.js';
import { outputFor, type Destination } from './bytes/sink.js';
import { formatToWrite } from './choosing.js';
import type { Entry, RowIds } from './format.js';
import { IDS_KEY, isRowId, listedIds, nameRows } from './ids.js';
import { isRecord } from './json.js';
import { originOf, withOrigin, type Metadata } from './metadata.js';
import { checkOptions, namesOf, WRITER_OPTIONS, type SaveOptions } from './options.js';
import { inheritedMetadata } from './origins.js';
import { SOLE_NAME } from './stored/entries.js';
import { readSignal } from './waiting.js';
import { flattenTree, type TensorTree } from './tree.js';
import { writeFile } from './writing.js';

/** The writer checks the values. */
function readMetadata(given: unknown, inherited: Metadata | undefined): Metadata {
  if (!isRecord(given)) throw invalidArgument('save', 'metadata', 'a plain object', given);
  const reserved = Object.keys(given).find((key) => IDS_KEY.test(key));
  if (reserved) throw new DemitensorError('INVALID_ARGUMENT', `save: the key "${reserved}" is reserved; pass ids`);
  return withOrigin({ ...given } as Metadata, originOf(given) ?? originOf(inherited));
}

function readIds(given: unknown, tensors: readonly Entry[]): RowIds | undefined {
  if (given === undefined) return undefined;
  const ids: unknown[] | undefined = Array.isArray(given) ? Array.from(given) : undefined;
  if (!ids?.every(isRowId)) throw invalidArgument('save', 'ids', 'an array of strings or finite numbers', given);
  const listed = listedIds('id', ids);
  if (nameRows(listed, tensors)) return listed;
  throw new DemitensorError('INVALID_SHAPE', `save: there are ${ids.length} ids, and no tensor has so many rows`);
}

/**
 * Writes a file of any format, one tensor at a time. A path gets the whole file or stays as it was; a stream is
 * closed at the end, or aborted.
 * @example
 * ```ts
 * const [weight, bias] = [zeros([2, 3]), zeros([2])];
 * await save('model.safetensors', { encoder: { weight, bias } }, { metadata: { format: 'pt' } });
 * [...(await load('model.safetensors')).tensors.keys()]; // => ['encoder.weight', 'encoder.bias']
 *
 * await save('documents.jsonl', weight, { ids: ['a', 'b'] });
 * ```
 */
export async function save(destination: Destination, tensors: TensorTree, options?: SaveOptions): Promise<void> {
  const inherited = inheritedMetadata.get(tensors);
  const asked = readOptions('save', options, ['metadata', 'ids', 'splitSize', 'signal', ...namesOf(WRITER_OPTIONS)]);
  const { metadata = inherited ?? {}, splitSize, signal } = asked;
  const output = outputFor('save', destination, { replace: true });
  const settings = checkOptions('save', WRITER_OPTIONS, asked);
  const format = formatToWrite('save', output.name, settings);
  // A model's tensors need names. Elsewhere one can do without.
  const outgoing = flattenTree(tensors, format.holds?.includes('metadata') ? undefined : SOLE_NAME);
  await writeFile(output, outgoing, {
    format,
    options: settings,
    metadata: readMetadata(metadata, inherited),
    ids: readIds(asked.ids, outgoing),
    splitSize: splitSize === undefined ? undefined : checkInteger('save', 'splitSize', splitSize, 1),
    signal: readSignal('save', signal),
    required: [...(asked.metadata ? ['metadata' as const] : []), 'ids'],
  });
}
