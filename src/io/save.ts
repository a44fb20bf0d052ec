import { checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { outputFor, type Destination } from './bytes/sink.js';
import { familyOf, formatToWrite } from './choosing.js';
import { readColumns } from './columns/given.js';
import type { Entry, RowIds } from './format.js';
import { isRowId, listedIds, nameRows } from './ids.js';
import { isRecord } from './json.js';
import { quote } from './messages.js';
import { originOf, withOrigin, type Metadata } from './metadata.js';
import { checkOptions, namesOf, WRITER_OPTIONS, type FormatName, type SaveOptions } from './options.js';
import { GGUF, SAFETENSORS } from './registry.js';
import { SOLE_NAME } from './stored/entries.js';
import { IDS_KEY } from './stored/ids.js';
import { flattenTree, type TensorTree } from './tree.js';
import { readSignal } from './waiting.js';
import { writeFile } from './writing.js';

/** The writer checks the values. */
function readMetadata(given: unknown): Metadata {
  if (!isRecord(given)) throw invalidArgument('save', 'metadata', 'a plain object', given);
  const reserved = Object.keys(given).find((key) => IDS_KEY.test(key));
  if (reserved) throw new DemitensorError('INVALID_ARGUMENT', `save: the key "${reserved}" is reserved; pass ids`);
  return withOrigin({ ...given } as Metadata, originOf(given));
}

/** A GGUF model's hyperparameters and tokenizer are its metadata, and it cannot run without them. */
function checkNoModel(tensors: readonly Entry[]): void {
  const weight = tensors.find(({ name }) => /^(token_embd|output(_norm)?)\.weight$|\.\d+\..*weight$/.test(name));
  if (!weight) return;
  const remedy = 'pass the metadata that load or open gave, or { metadata: {} } to write none';
  throw new DemitensorError(
    'INVALID_ARGUMENT',
    `save: ${quote(weight.name)} is a model's weight, and a GGUF model is lost without its metadata; ${remedy}`,
  );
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
 * await save('documents.parquet', weight, { ids: ['a', 'b'], columns: { text: ['A cat', 'A dog'] } });
 * ```
 */
export async function save(destination: Destination, tensors: TensorTree, options?: SaveOptions): Promise<void> {
  const asked = readOptions('save', options, [
    'metadata',
    'ids',
    'columns',
    'splitSize',
    'signal',
    ...namesOf(WRITER_OPTIONS),
  ]);
  const { metadata = {}, splitSize, signal } = asked;
  const output = outputFor('save', destination, { replace: true });
  const settings = checkOptions('save', WRITER_OPTIONS, asked);
  const format = formatToWrite('save', output.name, settings);
  // A model's tensors need names. Elsewhere one can do without.
  const isForModels = [SAFETENSORS.name, GGUF.name].includes(familyOf(format) as FormatName);
  const outgoing = flattenTree(tensors, isForModels ? undefined : SOLE_NAME);
  if (asked.metadata === undefined && familyOf(format) === GGUF.name) checkNoModel(outgoing);
  const columns = await readColumns('save', asked.columns);
  if (columns && !nameRows(columns, outgoing))
    throw new DemitensorError(
      'INVALID_SHAPE',
      `save: the columns have ${columns.count} values, and no tensor has so many rows`,
    );
  await writeFile(output, outgoing, {
    format,
    options: settings,
    metadata: readMetadata(metadata),
    ids: readIds(asked.ids, outgoing),
    columns,
    splitSize: splitSize === undefined ? undefined : checkInteger('save', 'splitSize', splitSize, 1),
    signal: readSignal('save', signal),
    required: ['metadata', 'ids', 'columns'],
    dropsColumns: false,
  });
}
