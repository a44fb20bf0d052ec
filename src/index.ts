export type { BackendName } from './backends/backend.js';
export { configure, runtimeInfo, type ConfigureOptions, type RuntimeInfo } from './backends/runtime.js';
export { defineFloat, type DType } from './formats/dtypes.js';
export { finfo, iinfo, type FloatInfo, type IntegerInfo } from './formats/info.js';
export type { BitOrder } from './formats/layouts.js';
export type { Overflow, Rounding } from './formats/rounding.js';
export type { QuantizedDType } from './formats/schemes.js';
export type { Metric } from './ops/search.js';
export { DemitensorError, type ErrorCode } from './support/errors.js';
export { fromCodes, type CodesOptions } from './tensor/assembling.js';
export { attention, type AttentionOptions } from './tensor/attention.js';
export { allClose } from './tensor/comparing.js';
export {
  arange,
  fromBytes,
  full,
  lengthMask,
  ones,
  tensor,
  zeros,
  type TensorData,
  type TensorOptions,
} from './tensor/creation.js';
export { concat, stack } from './tensor/joining.js';
export { linear } from './tensor/linear.js';
export type { ConvertOptions, OutOptions, ProductOptions, ReduceOptions, SliceOptions } from './tensor/options.js';
export { fromPlain, type PlainQuantizedTensor, type PlainTensor } from './tensor/plain.js';
export { quantize, type QuantizeOptions } from './tensor/quantize.js';
export { QuantizedTensor } from './tensor/quantized.js';
export { bernoulli, initWeights, rand, randn } from './tensor/random.js';
export type { NestedArray } from './tensor/reading.js';
export { search, type SearchOptions, type SearchResult } from './tensor/search.js';
export { where } from './tensor/selecting.js';
export { Tensor } from './tensor/tensor.js';
export { compile, valueAndGrad } from './tensor/transforms.js';
