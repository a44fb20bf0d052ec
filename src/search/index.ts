export type { Destination } from '../io/bytes/sink.js';
export type { RowId } from '../io/options.js';
export type { Progress, TaskOptions } from '../io/progress.js';
export type {
  CloseIndexOptions,
  ExportIndexOptions,
  FieldValue,
  Hit,
  IndexFilter,
  IndexOptions,
  IndexRow,
  IndexSearchOptions,
  OpenIndexOptions,
  SaveIndexOptions,
  UpsertOptions,
  Vector,
  Vectors,
} from './options.js';
export { VectorIndex } from './vector-index.js';
