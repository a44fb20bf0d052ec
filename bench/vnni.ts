/** What AVX-VNNI gains on a CPU that has no AVX-512. Where the CPU lacks it, there are no such rows. */
import type * as Contender from './contenders/vnni.js';
import { faster, type Row } from './measure.js';
import { bundledContender, entrantOf } from './own-process.js';

const PLAIN = 'demitensor without it';
const CALLS = 3;

const { hasAvxVnni, withAndWithoutVnni } = await bundledContender<typeof Contender>('vnni');

function row(name: string, work: Contender.IntegerWork): Row {
  return {
    name: `AVX-VNNI ${name}`,
    rounds: 9,
    targets: [faster(2, [PLAIN])],
    async prepare({ threads }) {
      const [own, plain] = withAndWithoutVnni(work, threads);
      // The sums of a block are integers, which both kernels get exactly.
      if (!own().eq(plain()).all().item()) throw new Error('the two kernels differ');
      return { entrants: [entrantOf('demitensor', own, CALLS), entrantOf(PLAIN, plain, CALLS)] };
    },
  };
}

const LAYER = { operation: 'linear', inputs: 32, rows: 8192, columns: 8192 } as const;
const CORPUS = { operation: 'search', inputs: 100, rows: 500_000, columns: 384 } as const;

export const VNNI_ROWS: readonly Row[] = hasAvxVnni()
  ? [
      row('search 100 in 500k x 384, int8', { ...CORPUS, scheme: 'int8' }),
      ...['int8', 'q4_0'].map((scheme) => row(`${scheme} linear 32x8192x8192`, { ...LAYER, scheme })),
    ]
  : [];
