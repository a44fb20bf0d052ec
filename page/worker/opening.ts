/** Opens what was dropped as one model: a file, the shards of a model, or the files of its folder. */
import { openSource } from '../../src/io/bytes/source.js';
import type { ByteSource } from '../../src/io/bytes/byte-source.js';
import { withScalesJoined } from '../../src/io/checkpoints/joining.js';
import { fileError, tensorError } from '../../src/io/messages.js';
import { contentsOf, openContents, type OpenContents, type Opening } from '../../src/io/reading.js';
import { SHARD_NUMBERS, shareOfShards } from '../../src/reports/coverage.js';

/** A Blob has no folder, so the parts that an index or a split GGUF model names are looked for among `files`. */
async function sourceAmong(files: readonly File[], name: string): Promise<ByteSource> {
  const file = files.find((each) => each.name === name);
  if (!file) throw fileError('FILE_NOT_FOUND', name, 'is missing');
  return { ...(await openSource('open', file, {})), openSibling: (other) => sourceAmong(files, other) };
}

/** Each shard is a whole safetensors file, so they can be read without their index, and without the rest. */
async function joinShards(files: readonly File[], shards: readonly File[], opening: Opening): Promise<OpenContents> {
  const name = shards[0].name.replace(SHARD_NUMBERS, '');
  const parts = await Promise.all(
    shards.map((shard) => openContents('open', shard, { ...opening, options: { separateScales: true } })),
  );
  const tensors = parts.flatMap((part) => part.tensors);
  const seen = new Set<string>();
  for (const tensor of tensors) {
    if (seen.has(tensor.name)) throw tensorError('INVALID_FILE', name, tensor.name, 'is in two shards');
    seen.add(tensor.name);
  }
  const share = shareOfShards(shards.map((shard) => shard.name));
  const whole = {
    ...parts[0],
    name,
    tensors,
    metadata: Object.fromEntries(parts.flatMap(({ metadata }) => Object.entries(metadata))),
    shards: parts.map((part) => part.name),
    notes: share ? [`only ${share.count} of the model's ${share.of} shards are open`] : [],
  };
  // A scale may be in another shard than its codes.
  const source = { ...(await sourceAmong(files, shards[0].name)), ...(!share && { name }) };
  return { ...whole, ...(await withScalesJoined(source, whole, opening.options ?? {})) };
}

/** `own` are the model's, as `modelsAmong` gives them. It may need others of `files`, such as a config.json. */
export async function openModel(files: readonly File[], own: readonly File[], opening: Opening): Promise<OpenContents> {
  // The parts of a GGUF model name each other.
  if (own.length > 1 && /\.safetensors$/i.test(own[0].name)) return joinShards(files, own, opening);
  return contentsOf('open', await sourceAmong(files, own[0].name), opening);
}
