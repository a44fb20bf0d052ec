/** The options that operations share. */
import type { DType } from '../formats/dtypes.js';
import type { Overflow, Rounding } from '../formats/rounding.js';
import type { Tensor } from './tensor.js';

/** For operations that can write into a tensor that exists. */
export interface OutOptions {
  /** Where to write the result, which is then returned. It has the exact shape and dtype, and may overlap an input. */
  out?: Tensor;
}

/** For operations whose result may have any dtype. */
export interface DTypeOptions {
  /** The result's dtype. */
  dtype?: DType;
}

/** For operations along one axis. Each says which it takes by default. */
export interface AxisOptions {
  /** Negative axes count from the end. */
  axis?: number;
}

/** For operations over any number of axes. */
export interface AxesOptions {
  /** One axis or several. Negative axes count from the end. */
  axis?: number | readonly number[];
}

/** For operations that draw noise, which depends only on these and on each element's index. */
export interface SeedOptions {
  /** A whole number from 0 up, or an integer tensor of one element. */
  seed: number | Tensor;
  /** The logical index of the first element, so that parts of a tensor get the noise that the whole would. */
  offset?: number;
}

/** How `to` rounds. */
export interface ConvertOptions extends OutOptions, Partial<SeedOptions> {
  /** `nearest-even` by default. `stochastic` needs a seed. */
  rounding?: Rounding;
  /** `nonfinite` by default for floats, and `saturate` for integers. */
  overflow?: Overflow;
}

/** For `matmul` and `linear`. */
export interface ProductOptions extends OutOptions, DTypeOptions {
  /** Added to the sums before they are rounded, once, to the result's dtype. */
  bias?: Tensor;
}

/** For `linear` on a quantised weight, and `search`. */
export interface ActivationOptions {
  /** `int8` first quantises the inputs too, in blocks of 32, so that their products with integer codes are faster. `float32` is the default. */
  activations?: 'int8' | 'float32';
}

/** For `slice`, whose axis is the first by default. */
export interface SliceOptions extends AxisOptions {
  /** 1 by default. A negative step runs backwards. */
  step?: number;
}

/** A reduction is over all axes unless `axis` names some. */
export interface ReduceOptions extends AxesOptions, OutOptions {
  /** Keeps the reduced axes, with size 1. */
  keepDims?: boolean;
}

/** For `variance` and `std`. */
export interface VarianceOptions extends ReduceOptions {
  /** Taken off the count that divides the sum: 0 by default, as in NumPy, and 1 for a sample's variance. */
  correction?: number;
}

/** A normalisation is over the last axis unless `axis` names others. */
export interface NormalizeOptions extends AxesOptions, OutOptions {}

/** For `layerNorm` and, without `bias`, for `rmsNorm`. */
export interface LayerNormOptions extends NormalizeOptions {
  /** Multiplies the normalised values, to which it broadcasts. */
  weight?: Tensor;
  /** Added after that, and broadcast too. */
  bias?: Tensor;
  /** Added under the square root. 1e-5 by default. */
  eps?: number;
}
