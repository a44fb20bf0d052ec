export type { Destination } from '../io/bytes/sink.js';
export type { RowId } from '../io/options.js';
export type {
  CloseIndexOptions,
  ExportIndexOptions,
  FieldValue,
  Hit,
  IndexFilter,
  IndexOptions,
  IndexProgress,
  IndexRow,
  IndexSearchOptions,
  IndexTaskOptions,
  OpenIndexOptions,
  SaveIndexOptions,
  UpsertOptions,
  Vector,
  Vectors,
} from './options.js';
export { VectorIndex } from './vector-index.js';
