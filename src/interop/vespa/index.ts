export { decodeBinary, encodeBinary } from './binary.js';
export { fromJson, toJson, type FromJsonOptions, type VespaBlock, type VespaJson } from './json.js';
export type { VespaTextOptions } from './listing.js';
export { parseLiteral, toLiteral } from './literal.js';
export type { VespaInput, VespaOptions, VespaTensor } from './tensor.js';
export type { VespaFormat } from './type.js';
