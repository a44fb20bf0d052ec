import type { FloatFormat } from '../formats/format.js';
import type { Scheme } from '../formats/schemes.js';
import type { QuantizeOptions } from '../tensor/scaling.js';
import type { ConvertOptions } from '../tensor/options.js';

/** A dtype or a scheme to try. Its label tells it from the others, as in `int4:32`. */
export type Candidate = { readonly label: string; readonly name: string } & (
  | { readonly format: FloatFormat; readonly scheme?: never }
  | { readonly format?: never; readonly scheme: Scheme; readonly options: QuantizeOptions }
);

/** If a value became Inf instead, its error would be left out, and a format would look the better for overflowing. */
export const CLAMPING: ConvertOptions = { overflow: 'saturate' };
