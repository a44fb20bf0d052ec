/** The files of test/ that run in a page or a Worker. */
import { configure, runtimeInfo } from '../../src/index.js';
import { runDeclared } from './test.js';

export { verdicts } from './verdicts.js';

/** Each takes one in so many of its tests, to keep the run short. At two, the page and the Worker share them all. */
const SUITES: Record<string, [load: () => Promise<unknown>, oneIn: number]> = {
  conversions: [() => import('../../test/core/conversions.test.js'), 13],
  arithmetic: [() => import('../../test/core/arithmetic.test.js'), 2],
  layouts: [() => import('../../test/core/layouts.test.js'), 7],
  products: [() => import('../../test/core/products.test.js'), 7],
  operations: [() => import('../../test/operations/table.test.js'), 3],
  'known answers': [() => import('../../test/operations/answers.test.js'), 2],
  'random numbers': [() => import('../../test/operations/random.test.js'), 2],
  quantisation: [() => import('../../test/quantized/quantize.test.js'), 6],
  'known codes': [() => import('../../test/quantized/answers.test.js'), 6],
  'quantised rows': [() => import('../../test/quantized/rows.test.js'), 6],
  'quantised linear': [() => import('../../test/quantized/linear.test.js'), 6],
  search: [() => import('../../test/quantized/search.test.js'), 6],
  tracing: [() => import('../../test/graph/tracing.test.js'), 2],
  gradients: [() => import('../../test/graph/gradients.test.js'), 3],
  safetensors: [() => import('../../test/io/read.test.js'), 2],
  'quantised files': [() => import('../../test/io/quantized.test.js'), 2],
  GGUF: [() => import('../../test/io/gguf.test.js'), 2],
  NumPy: [() => import('../../test/io/numpy.test.js'), 2],
  cereal: [() => import('../../test/io/cereal.test.js'), 2],
  text: [() => import('../../test/io/text.test.js'), 2],
  sources: [() => import('./sources.js'), 1],
  'Vespa bytes': [() => import('../../test/vespa/binary.test.js'), 2],
  'Vespa text': [() => import('../../test/vespa/text.test.js'), 2],
  layers: [() => import('../../test/nn/layers.test.js'), 2],
  training: [() => import('../../test/nn/trainer.test.js'), 4],
};

/** Different turns take different tests. Without one, it runs them all. */
export async function runSuites(turn?: number) {
  const outcomes = {};
  const twoThreads = () => configure({ threads: 2 });
  twoThreads();
  for (const [name, [load, oneIn]] of Object.entries(SUITES)) {
    await load();
    // Helpers start only while this thread is idle.
    await new Promise((resolve) => setTimeout(resolve));
    outcomes[name] = await runDeclared((position) => turn === undefined || (position + turn) % oneIn === 0, twoThreads);
  }
  twoThreads();
  return { outcomes, info: runtimeInfo() };
}
