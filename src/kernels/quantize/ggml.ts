/** How each of ggml's blocks is written. The plain fits take the float32 steps of gguf-py, whose bytes they match. */
import { FLOAT16, FLOAT32 } from '../../formats/dtypes.js';
import type { Layout, Stored } from '../../formats/layouts.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { convert } from '../codecs/convert.js';
import { Elements, type Halves } from './elements.js';
import type { Encoder } from './encode.js';
import type { FieldWriter } from './fields.js';
import { searchBlock, type Search } from './searches.js';

/** Fills a block, but for its halves, which it gives before they are rounded. */
type Fit = (b: Builder, layout: Layout, elements: Elements, block: FieldWriter) => Halves;

/** The largest float32 under ½. Adding it and truncating rounds ties away, and nothing under a tie. */
const UNDER_HALF = 0.49999997;

/** `round` takes an element and the scale's reciprocal. Where that is infinite, the half is zero and so is each code. */
function putCodes(
  b: Builder,
  layout: Layout,
  elements: Elements,
  block: FieldWriter,
  scale: Value,
  round: (value: Value, inverse: Value) => Value,
): void {
  const inverse = b.select(b.eq(scale, 0), 0, b.div(b.constant('f32', 1), scale));
  const finite = b.lt(b.abs(inverse), Infinity);
  const codeAt = elements.codes((value) => round(value, inverse));
  for (let at = 0; at < layout.size; at++) block.put(layout.code(at), codeAt(at));
  block.words.forEach((word, at) => (block.words[at] = b.select(finite, word, 0)));
}

const fitSigned: Fit = (b, layout, elements, block) => {
  const scale = b.div(elements.magnitude(), 127);
  putCodes(b, layout, elements, block, scale, (value, inverse) => {
    const scaled = b.mul(value, inverse);
    return b.op('truncate', b.add(scaled, b.flipSign(b.constant('f32', UNDER_HALF), scaled)));
  });
  return { scale };
};

const fitCentred: Fit = (b, layout, elements, block) => {
  const zero = layout.code(0).zero!;
  const scale = b.div(elements.extreme(), -zero);
  putCodes(b, layout, elements, block, scale, (value, inverse) =>
    b.min(b.op('truncate', b.add(b.mul(value, inverse), zero + 0.5)), 2 * zero - 1),
  );
  return { scale };
};

const fitRange: Fit = (b, layout, elements, block) => {
  const top = (1 << layout.code(0).format.bits) - 1;
  const [min, max] = elements.range();
  const scale = b.div(b.sub(max, min), top);
  putCodes(b, layout, elements, block, scale, (value, inverse) =>
    b.min(b.op('truncate', b.add(b.mul(b.sub(value, min), inverse), 0.5)), top),
  );
  return { scale, min };
};

/** A type with a plain fit searches only when it is given importance. */
// prettier-ignore
const METHODS: Record<string, Search & { readonly plain?: Fit }> = {
  q8_0: { plain: fitSigned, sweeps: [[127, 12, -0.5]] },
  q4_0: { plain: fitCentred, sweeps: [[-7, 11, -0.2], [6.4, 5, 0.3]] },
  q5_0: { plain: fitCentred, sweeps: [[-14.4, 13, -0.2], [14, 5, 0.3]] },
  q4_1: { plain: fitRange, sweeps: [[13.6, 21, 0.14]] },
  q5_1: { plain: fitRange, sweeps: [[29.04, 24, 0.14]] },
  iq4_nl: { sweeps: [[-113, 6, -5], [101, 6, 5]] },
  iq4_xs: { sweeps: [[-2, 6, 1], [-3, 6, 1]], widest: [-31, 1, 0] },
  q2_k: { sweeps: [[2.6, 8, 0.2]] },
  q3_k: { sweeps: [[-3, 7, 1], [-4, 3, 2]], widest: [-32, 1, 0] },
  q4_k: { sweeps: [[14, 12, 0.2]] },
  q5_k: { sweeps: [[29.6, 12, 0.2]] },
  q6_k: { sweeps: [[-2, 12, 1]], widest: [-128, 2, 9] },
};

/** It fails on a block with a non-finite value, or whose halves overflow. */
export function ggmlEncoder(layout: Layout): Encoder {
  const method = METHODS[layout.name];
  return {
    ...layout,
    fit(b, values, block, weights) {
      const elements = new Elements(b, values, layout.size);
      const importance = weights && new Elements(b, weights, layout.size);
      const finite = b.lt(elements.magnitude(), Infinity);
      const { scale, min } =
        method.plain && !importance
          ? method.plain(b, layout, elements, block)
          : searchBlock(b, layout, method, { values: elements, importance }, block);
      const putHalf = (stored: Stored, value: Value): Value => {
        const { codes } = convert(b, { format: FLOAT32, value }, FLOAT16);
        block.put(stored, codes);
        return b.lt(b.and(codes, 0x7fff), FLOAT16.maxCode + 1n);
      };
      const fits = b.and(finite, putHalf(layout.scale!(0)[0] as Stored, scale));
      return b.not(min ? b.and(fits, putHalf(layout.min!(0)[0] as Stored, min)) : fits);
    },
  };
}
