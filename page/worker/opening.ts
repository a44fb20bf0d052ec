/** Opens what was dropped as one model: a file, the shards of a model, or the files of its folder. */
import { openSource, type ByteSource } from '../../src/io/bytes/source.js';
import { withScalesJoined } from '../../src/io/checkpoints/joining.js';
import { chooseModelFile } from '../../src/io/folders.js';
import { fileError, quote, tensorError } from '../../src/io/messages.js';
import { contentsOf, openContents, type OpenContents, type Opening } from '../../src/io/reading.js';
import { counted } from '../../src/reports/text.js';
import { DemitensorError } from '../../src/support/errors.js';

const SHARD_NUMBERS = /-\d+-of-(\d+)(?=\.safetensors$)/i;

/** A Blob has no folder, so the parts that an index or a split GGUF model names are looked for among `files`. */
async function sourceAmong(files: readonly File[], name: string): Promise<ByteSource> {
  const file = files.find((each) => each.name === name);
  if (!file) throw fileError('FILE_NOT_FOUND', name, 'is missing');
  return { ...(await openSource('open', file, {})), openSibling: (other) => sourceAmong(files, other) };
}

/** Each shard is a whole safetensors file, so they can be read without their index, and without the rest. */
async function joinShards(files: readonly File[], shards: readonly File[], opening: Opening): Promise<OpenContents> {
  const name = shards[0].name.replace(SHARD_NUMBERS, '');
  const parts = await Promise.all(shards.map((shard) => openContents('open', shard, { ...opening, options: { separateScales: true } })));
  const tensors = parts.flatMap((part) => part.tensors);
  const seen = new Set<string>();
  for (const tensor of tensors) {
    if (seen.has(tensor.name)) throw tensorError('INVALID_FILE', name, tensor.name, 'is in two shards');
    seen.add(tensor.name);
  }
  const count = Number(SHARD_NUMBERS.exec(shards[0].name)![1]);
  const whole = {
    ...parts[0],
    name,
    tensors,
    metadata: Object.fromEntries(parts.flatMap(({ metadata }) => Object.entries(metadata))),
    shards: parts.map((part) => part.name),
    notes: shards.length < count ? [`only ${shards.length} of the model's ${count} shards are open`] : [],
  };
  // A scale may be in another shard than its codes.
  const source = { ...(await sourceAmong(files, shards[0].name)), ...(shards.length === count && { name }) };
  return { ...whole, ...(await withScalesJoined(source, whole, opening.options ?? {})) };
}

function shardsOfOneModel(files: readonly File[]): File[] | undefined {
  const shards = files.filter(({ name }) => SHARD_NUMBERS.test(name));
  const models = new Set(shards.map(({ name }) => name.replace(SHARD_NUMBERS, '$1')));
  return models.size === 1 ? shards.sort((a, b) => (a.name < b.name ? -1 : 1)) : undefined;
}

function mainAmong(names: readonly string[]): string | undefined {
  if (names.length === 1) return names[0];
  try {
    return chooseModelFile('', names);
  } catch (error) {
    // Its messages speak of a folder, and of naming a file in it.
    if (error instanceof DemitensorError) return undefined;
    throw error;
  }
}

export async function openFiles(files: readonly File[], opening: Opening): Promise<OpenContents> {
  if (files.length === 0) throw new Error('That folder has no files of its own.');
  const main = mainAmong(files.map(({ name }) => name));
  if (main !== undefined) return contentsOf('open', await sourceAmong(files, main), opening);
  const shards = shardsOfOneModel(files);
  if (shards) return joinShards(files, shards, opening);
  const subject = `These ${counted(files.length, 'file')}, ${quote(files[0].name)} among them,`;
  throw new Error(`${subject} are not one model. Choose one file, or the shards of one model.`);
}
