import { binaryLayout, type BitOrder } from '../../formats/layouts.js';
import { Elements } from './elements.js';
import type { Encoder } from './encode.js';

/** Sets the bits of the values above zero. It fails on a block with a non-finite value. */
export function binaryEncoder(order: BitOrder): Encoder {
  const layout = binaryLayout(order);
  return {
    ...layout,
    fit(b, values, block) {
      const elements = new Elements(b, values, layout.size);
      for (let at = 0; at < layout.size; at++) block.put(layout.code(at), b.select(b.lt(0, elements.at(at)), 1, 0));
      return b.not(b.lt(elements.magnitude(), Infinity));
    },
  };
}
