/** Opens what was dropped as one model: a file, the shards of a model, or the files of its folder. */
import { openSource, type ByteSource } from '../../src/io/bytes/source.js';
import { checkTaken, familyOf, formatToRead } from '../../src/io/choosing.js';
import { chooseModelFile } from '../../src/io/folders.js';
import type { ReadContext } from '../../src/io/format.js';
import { isPartName } from '../../src/io/gguf/split.js';
import { fileError, quote, tensorError } from '../../src/io/messages.js';
import { openContents, type OpenContents, type Opening } from '../../src/io/reading.js';
import { SAFETENSORS } from '../../src/io/registry.js';
import { counted } from '../../src/reports/text.js';
import { DemitensorError } from '../../src/support/errors.js';

const SHARD_NUMBERS = /-\d+-of-(\d+)(?=\.safetensors$)/i;

const sourceOf = (file: File): Promise<ByteSource> => openSource('open', file, {});

/** A Blob has no folder, so the parts that an index or a split GGUF model names are looked for among `files`. */
async function openAmong(main: File, files: readonly File[], opening: Opening): Promise<OpenContents> {
  const { options = {} } = opening;
  const source = await sourceOf(main);
  const format = await formatToRead('open', source, options);
  const isIndex = format.family === SAFETENSORS.name;
  if (!isIndex && !isPartName(main.name)) return openContents('open', main, opening);

  checkTaken(main.name, format, options, format.readerOptions);
  const shards: string[] = [];
  const openPart: ReadContext['openPart'] = async (name) => {
    const part = files.find((file) => file.name === name);
    if (!part) throw fileError('FILE_NOT_FOUND', name, 'is missing');
    shards.push(name);
    return sourceOf(part);
  };
  const reader = await format.reader();
  const contents = await reader.read(source, { options, openPart, own: (resource) => resource });
  return { shards, ...contents, name: main.name, format: familyOf(format), close: async () => {} };
}

/** Each shard is a whole safetensors file, so they can be read without their index, and without the rest. */
async function joinShards(shards: readonly File[], opening: Opening): Promise<OpenContents> {
  const name = shards[0].name.replace(SHARD_NUMBERS, '');
  const parts = await Promise.all(shards.map((shard) => openContents('open', shard, opening)));
  const tensors = parts.flatMap((part) => part.tensors);
  const seen = new Set<string>();
  for (const tensor of tensors) {
    if (seen.has(tensor.name)) throw tensorError('INVALID_FILE', name, tensor.name, 'is in two shards');
    seen.add(tensor.name);
  }
  const count = Number(SHARD_NUMBERS.exec(shards[0].name)![1]);
  return {
    ...parts[0],
    name,
    tensors,
    metadata: Object.fromEntries(parts.flatMap(({ metadata }) => Object.entries(metadata))),
    shards: parts.map((part) => part.name),
    notes: shards.length < count ? [`only ${shards.length} of the model's ${count} shards are open`] : [],
  };
}

function shardsOfOneModel(files: readonly File[]): File[] | undefined {
  const shards = files.filter(({ name }) => SHARD_NUMBERS.test(name));
  const models = new Set(shards.map(({ name }) => name.replace(SHARD_NUMBERS, '$1')));
  return models.size === 1 ? shards.sort((a, b) => (a.name < b.name ? -1 : 1)) : undefined;
}

function mainAmong(files: readonly File[]): File | undefined {
  if (files.length === 1) return files[0];
  try {
    const names = files.map(({ name }) => name);
    return files[names.indexOf(chooseModelFile('', names))];
  } catch (error) {
    // Its messages speak of a folder, and of naming a file in it.
    if (error instanceof DemitensorError) return undefined;
    throw error;
  }
}

export async function openFiles(files: readonly File[], opening: Opening): Promise<OpenContents> {
  if (files.length === 0) throw new Error('That folder has no files of its own.');
  const main = mainAmong(files);
  if (main) return openAmong(main, files, opening);
  const shards = shardsOfOneModel(files);
  if (shards) return joinShards(shards, opening);
  const subject = `These ${counted(files.length, 'file')}, ${quote(files[0].name)} among them,`;
  throw new Error(`${subject} are not one model. Choose one file, or the shards of one model.`);
}
