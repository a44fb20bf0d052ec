/** The same work on the `avx2` backend with AVX-VNNI and without it. */
import type { Backend } from '../../src/backends/backend.js';
import { createNativeBackend } from '../../src/backends/native/backend.js';
import { useBackend } from '../../src/backends/runtime.js';
import { configure, linear, quantize, randn, search, type Tensor } from '../../src/index.js';

export interface IntegerWork {
  readonly operation: 'linear' | 'search';
  readonly scheme: string;
  readonly inputs: number;
  readonly rows: number;
  readonly columns: number;
}

export function withAndWithoutVnni(work: IntegerWork, threads: number): (() => Tensor)[] {
  configure({ threads });
  const x = randn([work.inputs, work.columns], { seed: 1 });
  const codes = quantize(randn([work.rows, work.columns], { seed: 2 }), work.scheme);
  const on = (backend: Backend) => (): Tensor => {
    useBackend(backend);
    return work.operation === 'linear'
      ? linear(x, codes, { activations: 'int8' })
      : search(x, codes, { k: 10, activations: 'int8' }).scores;
  };
  return [['vnni'], []].map((features) => on(createNativeBackend('avx2', features)));
}

export function hasAvxVnni(): boolean {
  try {
    return createNativeBackend('avx2').features.includes('vnni');
  } catch {
    return false;
  }
}
