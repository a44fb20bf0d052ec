/** Every file format: how it is recognised, the options that it takes, and its code, which is loaded on first use. */
import { FLOAT32, INT32, UINT8 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { findMatrix } from './cereal/lbann-header.js';
import type { FileFormat, Writable } from './format.js';
import type { FormatName } from './options.js';
import { looksLikeSafetensors } from './safetensors/layout.js';
import { TYPE_KEY } from './vespa/type-key.js';

const TEXT = ['dtype', 'field', 'id', 'missing'] as const;
const COLUMNAR = { readerOptions: ['field', 'id', 'missing'], holds: ['metadata', 'ids', 'columns'] } as const;
const DESCRIBED = ['dtype', 'shape', 'layout'] as const;

const isText = (start: string): boolean => /^[\t\n\r -~\x80-\xff]*$/.test(start);

const CHECKPOINTS = { hasCheckpoints: true, readerOptions: ['fromBlock', 'separateScales'] } as const;

export const SAFETENSORS: FileFormat = {
  name: 'safetensors',
  ...CHECKPOINTS,
  extension: /\.safetensors$/i,
  recognizes: ({ start }) => looksLikeSafetensors(start),
  holds: ['quantized', 'metadata'],
  reader: async () => (await import('./safetensors/reader.js')).safetensorsReader,
  writer: async () => (await import('./safetensors/writer.js')).safetensorsWriter,
};

export const GGUF: FileFormat = {
  name: 'gguf',
  extension: /\.gguf$/i,
  recognizes: ({ start }) => start.startsWith('GGUF'),
  readerOptions: ['separateScales'],
  holds: ['quantized', 'metadata'],
  reader: async () => (await import('./gguf/reader.js')).ggufReader,
  writer: async () => (await import('./gguf/writer.js')).ggufWriter(),
};

export const RAW: FileFormat = {
  name: 'raw',
  extension: /\.raw$/i,
  readerOptions: DESCRIBED,
  reader: async () => (await import('./headerless.js')).reader,
  writer: async () => (await import('./headerless.js')).writer,
};

export const TBF: FileFormat = {
  name: 'tbf',
  extension: /\.tbf$/i,
  // It has no signature, and its first bytes can look like another's.
  recognizes: ({ name, head }) => /\.tbf$/i.test(name) && head[0] <= 7,
  writerOptions: ['vespaType'],
  holds: ['quantized', 'ids'],
  metadataKey: TYPE_KEY,
  reader: async () => (await import('./vespa/tbf.js')).reader,
  writer: async () => (await import('./vespa/tbf.js')).writer,
};

function vespaFeed(name: FormatName, lines: boolean): Writable {
  return {
    name,
    family: 'a Vespa feed',
    writerOptions: ['vespaType', 'vespaField', 'vespaId', 'vespaFormat', 'vespaUpdate', 'vespaPut'],
    holds: ['quantized', 'ids'],
    writer: async () => (await import('./vespa/feed.js')).feedWriter(lines),
  };
}

function json(name: FormatName, extension: RegExp, lines: boolean): FileFormat {
  return {
    name,
    extension,
    readerOptions: [...TEXT, 'base64Dtype', 'vespaType'],
    writerOptions: ['base64'],
    specialization: vespaFeed(name, lines),
    holds: ['ids', 'columns'],
    hasEnvelope: !lines,
    reader: async () => (await import('./text/json-reader.js')).jsonReader(lines),
    writer: async () => (await import('./text/json-writer.js')).jsonWriter(lines),
  };
}

function table(name: FormatName, extension: RegExp, delimiter: string): FileFormat {
  return {
    name,
    extension,
    readerOptions: [...TEXT, 'header', 'delimiter', 'decimal'],
    // Between spaces there is no quoting.
    holds: delimiter === ' ' ? ['ids'] : ['ids', 'columns'],
    reader: async () => (await import('./text/csv-reader.js')).csvReader(delimiter),
    writer: async () => (await import('./text/csv-writer.js')).csvWriter(delimiter),
  };
}

function vecs(name: FormatName, format: Format): FileFormat {
  const extension = new RegExp(`\\.${name}$`, 'i');
  return {
    name,
    extension,
    // Its first bytes are a length, which can look like any signature.
    recognizes: ({ name, start }) => extension.test(name) && /^[^]{3}\0/.test(start),
    reader: async () => (await import('./vectors/vecs.js')).vecsReader(format),
    writer: async () => (await import('./vectors/vecs.js')).vecsWriter(format),
  };
}

function arrow(name: FormatName, extension: RegExp, signature: RegExp, isFile: boolean): FileFormat {
  return {
    name,
    extension,
    ...COLUMNAR,
    recognizes: ({ start }) => signature.test(start),
    reader: async () => (await import('./arrow/reader.js')).reader,
    writer: async () => (await import('./arrow/writer.js')).arrowWriter(isFile),
  };
}

function binaryArchive(name: FormatName, portable: boolean): FileFormat {
  return {
    name,
    readerOptions: [...DESCRIBED, 'variant'],
    writerOptions: ['variant'],
    reader: async () => (await import('./cereal/binary.js')).binaryReader(portable),
    writer: async () => (await import('./cereal/binary.js')).binaryWriter(portable),
  };
}

/** Where several recognise a file, the first has it. */
export const FORMATS: readonly FileFormat[] = [
  TBF,
  GGUF,
  vecs('fvecs', FLOAT32),
  vecs('ivecs', INT32),
  vecs('bvecs', UINT8),
  {
    name: 'word2vec',
    recognizes: ({ start }) => /^\d+ +\d+ *\r?\n/.test(start) && !isText(start),
    reader: async () => (await import('./vectors/word2vec.js')).reader,
  },
  {
    name: 'gguf-v2',
    family: GGUF.name,
    holds: GGUF.holds,
    writer: async () => (await import('./gguf/writer.js')).ggufWriter(2),
  },
  {
    name: 'lbann',
    // An empty matrix is only zeros, as much else is.
    recognizes: ({ head, byteLength }) => findMatrix(head, byteLength)?.shape.includes(0) === false,
    readerOptions: ['dtype'],
    writerOptions: ['intBytes'],
    reader: async () => (await import('./cereal/lbann.js')).reader,
    writer: async () => (await import('./cereal/lbann.js')).writer,
  },
  SAFETENSORS,
  {
    name: 'safetensors-index',
    family: SAFETENSORS.name,
    ...CHECKPOINTS,
    recognizes: ({ start, name }) =>
      /\.index(\.\w+)?\.json$/i.test(name) || /^[^\0]*"(weight_map|total_size|total_parameters)"/.test(start),
    reader: async () => (await import('./safetensors/shards.js')).shardsReader,
  },
  {
    name: 'npy',
    extension: /\.npy$/i,
    recognizes: ({ start }) => start.startsWith('\x93NUMPY'),
    readerOptions: ['dtype'],
    reader: async () => (await import('./numpy/npy.js')).reader,
    writer: async () => (await import('./numpy/npy.js')).writer,
  },
  {
    name: 'npz',
    extension: /\.npz$/i,
    recognizes: ({ start }) => start.startsWith('PK\x03\x04') || start.startsWith('PK\x05\x06'),
    hasCheckpoints: true,
    readerOptions: ['dtype', 'dtypes', 'id', ...CHECKPOINTS.readerOptions],
    writerOptions: ['compress'],
    holds: ['ids'],
    reader: async () => (await import('./numpy/npz.js')).reader,
    writer: async () => (await import('./numpy/npz.js')).writer,
  },
  {
    name: 'parquet',
    extension: /\.(parquet|parq|pq)$/i,
    ...COLUMNAR,
    recognizes: ({ start }) => /^PAR[1E]/.test(start) && !isText(start),
    reader: async () => (await import('./parquet/reader.js')).reader,
    writer: async () => (await import('./parquet/writer.js')).writer,
  },
  arrow('arrow', /\.(arrow|feather|ipc)$/i, /^ARROW1\0/, true),
  // A mark, the length of the schema, and the offset to its root.
  arrow('arrow-stream', /\.arrows$/i, /^\xff{4}[^]{3}\0[^\0]\0{3}/, false),
  {
    name: 'pgvector',
    extension: /\.pgvector$/i,
    holds: ['quantized', 'ids', 'columns'],
    writer: async () => (await import('./vectors/pgvector.js')).writer,
  },
  {
    ...binaryArchive('cereal', false),
    extension: /\.cereal$/i,
    // Its first bytes are a length, which can look like any signature.
    recognizes: ({ name }) => /\.cereal$/i.test(name),
  },
  binaryArchive('cereal-portable', true),
  {
    name: 'cereal-xml',
    extension: /\.xml$/i,
    resembles: ({ start }) => /^(\xef\xbb\xbf)?\s*<(\?xml|cereal)/.test(start),
    readerOptions: ['dtype', 'variant'],
    writerOptions: ['variant'],
    reader: async () => (await import('./cereal/xml.js')).reader,
    writer: async () => (await import('./cereal/xml.js')).writer,
  },
  {
    name: 'cereal-json',
    recognizes: ({ start }) => /^(\xef\xbb\xbf)?\s*\{\s*"value\d+"/.test(start),
    readerOptions: ['dtype', 'variant'],
    writerOptions: ['variant'],
    reader: async () => (await import('./cereal/json.js')).reader,
    writer: async () => (await import('./cereal/json.js')).writer,
  },
  {
    ...json('json', /\.json$/i, false),
    resembles: ({ start }) => isText(start) && /^(\xef\xbb\xbf)?\s*[[{]/.test(start),
  },
  json('jsonl', /\.(jsonl|ndjson)$/i, true),
  { ...table('csv', /\.csv$/i, ','), resembles: ({ start }) => isText(start) },
  table('tsv', /\.tsv$/i, '\t'),
  table('txt', /\.txt$/i, ' '),
  RAW,
];
