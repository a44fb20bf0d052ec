export type { BackendName } from './backends/backend.js';
export { configure, runtimeInfo, type ConfigureOptions, type RuntimeInfo } from './backends/runtime.js';
export { defineFloat, type DType } from './formats/dtypes.js';
export { finfo, iinfo, type FloatInfo, type IntegerInfo } from './formats/info.js';
export type { BitOrder } from './formats/layouts.js';
export type { Overflow, Rounding } from './formats/rounding.js';
export type { QuantizedDType, ScaleDType } from './formats/schemes.js';
export type { Metric } from './ops/search.js';
export { DemitensorError, type ErrorCode } from './core/errors.js';
export { fromCodes, type FromCodesOptions } from './tensor/assembling.js';
export { attention, type AttentionOptions } from './tensor/attention.js';
export { allClose, type AllCloseOptions } from './tensor/comparing.js';
export {
  arange,
  full,
  lengthMask,
  ones,
  tensor,
  zeros,
  type ArangeOptions,
  type TensorData,
  type TensorOptions,
} from './tensor/creation.js';
export { fromBytes, type FromBytesOptions } from './tensor/assembling.js';
export { concat, stack, type PadOptions } from './tensor/joining.js';
export { linear } from './tensor/linear.js';
export type {
  ActivationOptions,
  AxesOptions,
  AxisOptions,
  ConvertOptions,
  DTypeOptions,
  LayerNormOptions,
  NormalizeOptions,
  OutOptions,
  ProductOptions,
  ReduceOptions,
  SeedOptions,
  SliceOptions,
  VarianceOptions,
} from './tensor/options.js';
export { type PlainQuantizedTensor, type PlainTensor } from './tensor/plain.js';
export { fromPlain } from './tensor/from-plain.js';
export { quantize } from './tensor/quantize.js';
export type { QuantizeOptions } from './tensor/scaling.js';
export { QuantizedTensor } from './tensor/quantized.js';
export { diagnose, type Diagnosis } from './tensor/diagnosis.js';
export { prepare, PreparedWeight } from './tensor/prepared.js';
export { rotary, type RotaryOptions } from './tensor/rotary.js';
export {
  bernoulli,
  categorical,
  initWeights,
  rand,
  randn,
  type InitWeightsOptions,
  type RandomOptions,
} from './tensor/random.js';
export type { NestedArray, TensorElement } from './tensor/reading.js';
export { search, type SearchOptions, type SearchResult } from './tensor/search.js';
export { type Indices, type TopKOptions, type UpdateOptions } from './tensor/selecting.js';
export { where } from './tensor/where.js';
export { Tensor, type Operand } from './tensor/tensor.js';
export { compile, compileAsync, valueAndGrad, type CompileOptions } from './tensor/transforms.js';
export type { TypedArray } from './tensor/typed-arrays.js';
