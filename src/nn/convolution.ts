import { checkInteger, readOptions } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { formatOf, type DType } from '../formats/dtypes.js';
import { withSumsChecked } from '../ops/product-overflow.js';
import { invalidShape, sameShape } from '../ops/shapes.js';
import { convolve } from '../ops/windows/convolution.js';
import { applyOp, valueOf, type Tensor } from '../tensor/tensor.js';
import { readSize2d, windowOver, withChannelsLast, type LayoutOptions, type Size2d } from './images.js';

/** How a convolution's filters move over images. */
export interface WindowOptions extends LayoutOptions {
  /** 1 by default. */
  stride?: Size2d;
  /** Zeros on each side. 0 by default. */
  padding?: Size2d;
  /** The distance between a kernel's taps. 1 by default. */
  dilation?: Size2d;
  /** Cuts the channels into so many parts, each with filters of its own. 1 by default. */
  groups?: number;
}

/** The options of `conv2d`. */
export interface Conv2dOptions extends WindowOptions {
  /** One value for each output channel, added to the sums before they are rounded. */
  bias?: Tensor;
  /** The result's dtype. */
  dtype?: DType;
}

export const WINDOW_OPTIONS = ['stride', 'padding', 'dilation', 'groups', 'layout'] as const;

/**
 * Slides filters over images, as PyTorch does. In either layout the weight is `[out, in / groups, height, width]`.
 * Dtypes and sums are as in `linear`.
 * @example
 * ```ts
 * const image = tensor([1, 2, 3, 4, 5, 6], { shape: [1, 1, 2, 3] });
 * conv2d(image, ones([1, 1, 2, 2]), { bias: tensor([100]) }).toArray(); // => [[[[112, 116]]]]
 * ```
 */
export function conv2d(x: Tensor, weight: Tensor, options?: Conv2dOptions): Tensor {
  const operation = 'conv2d';
  const asked = readOptions(operation, options, [...WINDOW_OPTIONS, 'bias', 'dtype']);
  const { stride = 1, padding = 0, dilation = 1, groups: askedGroups = 1, layout, bias, dtype } = asked;
  const groups = checkInteger(operation, 'groups', askedGroups, 1);
  const { shape } = valueOf(operation, 'the weight', weight);
  const biases = bias === undefined ? [] : [valueOf(operation, 'bias', bias)];
  return withChannelsLast(operation, x, layout, (images) => {
    const channels = images.shape[3];
    if (shape.length !== 4 || shape.includes(0) || shape[1] * groups !== channels || shape[0] % groups !== 0) {
      const grouped =
        groups > 1 ? ` / ${groups}, height, width], with out a multiple of ${groups}` : ', height, width]';
      throw invalidShape(
        operation,
        `for an ${layout ?? 'NCHW'} input ${show(x.shape)} the weight must be [out, ${channels}${grouped}, not ${show(shape)}`,
      );
    }
    if (bias && !sameShape(bias.shape, [shape[0]]))
      throw invalidShape(operation, `bias must have shape [${shape[0]}], not ${show(bias.shape)}`);
    const window = windowOver(operation, images, {
      taps: shape.slice(2),
      stride: readSize2d(operation, 'stride', stride, 1),
      padding: readSize2d(operation, 'padding', padding, 0),
      dilation: readSize2d(operation, 'dilation', dilation, 1),
    });
    const filters = valueOf(operation, 'the weight', weight.transpose([0, 2, 3, 1]));
    const format = dtype === undefined ? undefined : formatOf(operation, dtype);
    const planned = { op: convolve, attrs: { window, groups, format }, depth: shape[1] * shape[2] * shape[3] };
    return applyOp(convolve, withSumsChecked(planned, [images, filters, ...biases]), planned.attrs);
  });
}
