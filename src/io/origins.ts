/** What `open` handed out, so that `save` knows it again. */
import type { StoredTensor } from './format.js';

/** The bytes behind each of a file's `entries`. */
export const storedTensors = new WeakMap<object, StoredTensor>();
