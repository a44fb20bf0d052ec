/** Apart from the other options, since the command needs it before any kernel is loaded. */
import { SCHEMES } from '../formats/schemes.js';

/** What a model's matrices can be loaded as. */
export const MODEL_DTYPES: readonly string[] = [
  'float32',
  'float16',
  'bfloat16',
  ...SCHEMES.flatMap(({ name, writable, family }) =>
    writable && family !== 'binary' && family !== 'rotated' ? [name] : [],
  ),
];
