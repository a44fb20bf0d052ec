/** A model in several safetensors files, with an index of the form `{ "weight_map": { tensor: file } }`. */
import { advise } from '../../core/audience.js';
import { DemitensorError, show } from '../../core/errors.js';
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import type { Contents, FormatReader } from '../format.js';
import { isRecord, parseJsonObject } from '../json.js';
import { checkNotLookalike, readHead } from '../lookalikes.js';
import { fileError, quote, tensorError } from '../messages.js';
import { looksLikeSafetensors, MOST_HEADER_BYTES, pathInside } from './layout.js';
import { assemble } from './quantized.js';
import { readSafetensors } from './reader.js';

/** The names of the tensors in each shard. */
export async function readIndex(source: ByteSource): Promise<Map<string, Set<string>>> {
  const { name: file, byteLength } = source;
  checkNotLookalike(await readHead(source), file);
  if (byteLength > MOST_HEADER_BYTES) {
    throw fileError('TOO_LARGE', file, `is over the limit of ${MOST_HEADER_BYTES} bytes for an index of shards`);
  }
  const places = parseJsonObject(await readBytes(source, 0, byteLength), file, 'the index').get('weight_map');
  if (!isRecord(places)) {
    throw fileError('UNSUPPORTED_FORMAT', file, 'is JSON, but not an index of shards: it has no "weight_map" object');
  }
  const shards = new Map<string, Set<string>>();
  for (const [tensor, place] of Object.entries(places)) {
    const shard = typeof place === 'string' ? pathInside(place) : undefined;
    if (shard === undefined) {
      throw tensorError(
        'INVALID_FILE',
        file,
        tensor,
        `must be in a file inside the index's folder, not ${show(place)}`,
      );
    }
    shards.set(shard, (shards.get(shard) ?? new Set<string>()).add(tensor));
  }
  return shards;
}

async function readShard(
  index: string,
  shard: string,
  listed: Set<string>,
  opening: Promise<ByteSource>,
): Promise<Contents> {
  const source = await opening.catch((cause: unknown) => {
    if (!(cause instanceof DemitensorError) || cause.code !== 'FILE_NOT_FOUND') throw cause;
    const absence = advise({
      program: 'is missing',
      page: 'was not chosen; choose the index with all its shards, or their folder',
    });
    throw tensorError(cause.code, index, [...listed][0], `is in the shard ${quote(shard)}, which ${absence}`);
  });
  const head = await readHead(source);
  if (!looksLikeSafetensors(String.fromCharCode(...head))) checkNotLookalike(head, source.name);
  const contents = await readSafetensors(source);
  const held = new Set(contents.tensors.map(({ name }) => name));
  for (const name of listed) {
    if (!held.has(name)) throw tensorError('INVALID_FILE', index, name, `is not in its shard, ${quote(shard)}`);
  }
  // The index decides, as in transformers: a shard may still hold a tensor that a later one replaced.
  return { ...contents, tensors: contents.tensors.filter(({ name }) => listed.has(name)) };
}

export const shardsReader: FormatReader = {
  async read(source, { openPart }) {
    const shards = await readIndex(source);
    const parts: Contents[] = [];
    for (const shard of [...shards.keys()].sort()) {
      parts.push(await readShard(source.name, shard, shards.get(shard)!, openPart(shard)));
    }
    return assemble(source.name, {
      tensors: parts.flatMap(({ tensors }) => tensors),
      metadata: Object.fromEntries(parts.flatMap(({ metadata }) => Object.entries(metadata))),
    });
  },
};
