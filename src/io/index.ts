export type { Destination } from './bytes/sink.js';
export type { Source } from './bytes/source.js';
export type { TensorEntry } from './format.js';
export type { FormatName, RowId } from './options.js';
export type { Metadata, MetadataValue, NumberArray } from './metadata.js';
export { load, open, type LoadedFile, type ReadOptions, type TensorFile } from './open.js';
export type { LayoutEntry, OpenOptions, SaveOptions } from './options.js';
export { save } from './save.js';
export type { LazyTensor, TensorTree } from './tree.js';
