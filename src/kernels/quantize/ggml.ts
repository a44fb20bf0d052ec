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

interface Method {
  /** For a type that is not searched unless it is given importance. */
  readonly plain?: Fit;
  readonly search: Search;
  /** Where uneven importance puts the best scales further afield. */
  readonly wider?: Search;
}

// prettier-ignore
const METHODS: Record<string, Method> = {
  q8_0: { plain: fitSigned, search: { sweeps: [[127, 12, -0.5]] } },
  q4_0: { plain: fitCentred, search: { sweeps: [[-6.4, 10, -0.3], [5.8, 8, 0.3]] } },
  q5_0: { plain: fitCentred, search: { sweeps: [[-13.9, 11, -0.3], [13.2, 9, 0.3]] } },
  q4_1: { plain: fitRange, search: { sweeps: [[13.2, 16, 0.2]] } },
  q5_1: { plain: fitRange, search: { sweeps: [[28.25, 16, 0.25]] } },
  iq4_nl: {
    search: { sweeps: [[-113, 4, -7], [101, 4, 7]], weighsSquares: true },
    wider: { sweeps: [[-102, 8, -5], [93, 8, 5]] },
  },
  iq4_xs: {
    search: { sweeps: [[-2, 6, 1], [-3, 6, 1]], widest: [-30, 1, 0] },
    wider: { sweeps: [[-3, 9, 1], [-4, 9, 1]], widest: [-29, 1, 0] },
  },
  q2_k: { search: { sweeps: [[2.6, 8, 0.2]] }, wider: { sweeps: [[2.2, 12, 0.2]] } },
  q3_k: {
    search: { sweeps: [[-3, 6, 1], [-3, 2, 2]], widest: [-31, 1, 0] },
    wider: { sweeps: [[-6, 16, 1], [-9, 15, 1]], widest: [-29, 2, 4] },
  },
  q4_k: { search: { sweeps: [[14.1, 8, 0.3]] }, wider: { sweeps: [[13.4, 16, 0.2]] } },
  q5_k: { search: { sweeps: [[29.8, 8, 0.3]] }, wider: { sweeps: [[28.8, 16, 0.2]] } },
  q6_k: {
    search: { sweeps: [[-2, 14, 1]], widest: [-120, 1, 0] },
    wider: { sweeps: [[-2, 16, 1]], widest: [-128, 2, 9] },
  },
};

/** It fails on a block with a non-finite value, or whose halves overflow. */
export function ggmlEncoder(layout: Layout): Encoder {
  const { plain, search, wider = search } = METHODS[layout.name];
  return {
    ...layout,
    fit(b, values, block, weights) {
      const elements = new Elements(b, values, layout.size);
      const importance = weights && new Elements(b, weights, layout.size);
      const finite = b.lt(elements.magnitude(), Infinity);
      const { scale, min } =
        plain && !importance
          ? plain(b, layout, elements, block)
          : searchBlock(b, layout, importance ? wider : search, { values: elements, importance }, block);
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
