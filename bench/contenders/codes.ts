/** Our side of a row about rotated codes. python/codes.py is its twin. */
import { readFileSync } from 'node:fs';
import { configure, fromBytes, quantize, runtimeInfo, search, type QuantizedTensor } from '../../dist/index.js';
import { answer, timed, timesWithin } from './serve.js';

export interface CodesTask {
  /** Files of float32 rows. */
  readonly corpus: string;
  readonly queries: string;
  readonly columns: number;
  readonly bits: number;
  readonly k: number;
  readonly timed: 'search' | 'encode';
  readonly backend: string;
  readonly threads: number;
}

let work: { run(): unknown };

await answer({
  async prepare({ columns, bits, k, backend, threads, ...task }: CodesTask) {
    configure({ backend, threads });
    const [corpus, queries] = [task.corpus, task.queries].map((path) =>
      fromBytes(readFileSync(path), { dtype: 'float32', shape: [-1, columns] }).to('float32'),
    );
    let codes!: QuantizedTensor;
    const encode = (): unknown => (codes = quantize(corpus, `rq${bits}`));
    if (task.timed === 'search') encode();
    work = { run: task.timed === 'search' ? () => search(queries, codes, { k }) : encode };
    return {
      firstMs: await timed(work),
      version: `demitensor on ${runtimeInfo().backend}`,
      found: search(queries, codes, { k }).indices.toArray(),
      rowBytes: codes.slice(0, 1).byteLength - codes.slice(0, 0).byteLength,
    };
  },
  time: (ms: number) => timesWithin(ms, work),
});
