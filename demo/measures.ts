/** What a format costs some weights. */
import { DemitensorError, quantize, type QuantizedDType, type QuantizedTensor, type Tensor } from 'demitensor';

export type Weight = Tensor | QuantizedTensor;

const PLAIN = ['float32', 'float16', 'bfloat16'] as const;
const QUANTIZED: readonly QuantizedDType[] = [
  'float8_e4m3fn',
  'int8',
  'q8_0',
  'q6_k',
  'q5_0',
  'q4_k',
  'iq4_nl',
  'q4_0',
  'nvfp4',
  'mxfp4',
];

/** The matrices in each format whose blocks their rows fill, and whose range holds them. */
export function* narrowed(matrices: readonly Tensor[]): Generator<Weight[]> {
  const ways = [
    ...PLAIN.map((dtype) => (matrix: Tensor) => matrix.to(dtype, { overflow: 'throw' })),
    ...QUANTIZED.map((dtype) => (matrix: Tensor) => quantize(matrix, dtype)),
  ];
  for (const narrow of ways) {
    try {
      yield matrices.map<Weight>(narrow);
    } catch (error) {
      if (!(error instanceof DemitensorError && ['INVALID_SHAPE', 'OVERFLOW'].includes(error.code))) throw error;
    }
  }
}

const squares = (matrices: readonly Tensor[]): number =>
  matrices.reduce((total, matrix) => total + Number(matrix.mul(matrix).sum().item()), 0);

/** The length of the difference, over the length of the original. */
export function relativeError(matrices: readonly Tensor[], weights: readonly Weight[]): number {
  const exact = matrices.map((matrix) => matrix.to('float64'));
  const squaredError = squares(exact.map((matrix, at) => matrix.sub(weights[at].to('float64'))));
  return squaredError && Math.sqrt(squaredError / squares(exact));
}
