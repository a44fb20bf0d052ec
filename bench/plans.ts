/** How much of a warm compiled call is JavaScript: the call is timed against its own list of kernels, run directly. */
import { median } from 'simple-statistics';
import { currentRuntime, useBackend } from '../src/backends/runtime.js';
import { compile, configure, linear, randn, type Tensor } from '../src/index.js';
import { faster, type Entrant, type Row } from './measure.js';

const [LAYERS, WIDTH, CALLS] = [200, 64, 300];
const KERNELS = 'its kernels alone';

function entrant(name: string, call: () => unknown): Entrant {
  const once = (): number => {
    const start = performance.now();
    call();
    return performance.now() - start;
  };
  return { name, round: async () => ({ ms: median(Array.from({ length: CALLS }, once)) }) };
}

export const planRow: Row = {
  name: `compiled call of ${2 * LAYERS} small steps`,
  rounds: 15,
  targets: [faster(0.95, [KERNELS])],
  async prepare({ backend: name, threads }) {
    configure({ backend: name, threads });
    const { backend } = currentRuntime();
    if (!backend.link) throw new Error('only native code runs a list of kernels');
    const weights = Array.from({ length: LAYERS }, (_, seed) => randn([WIDTH, WIDTH], { seed }));
    const x = randn([1, WIDTH], { seed: LAYERS });
    const model = compile((input: Tensor) => weights.reduce((y, weight) => linear(y, weight).relu().rmsNorm(), input));

    let kernels!: () => unknown;
    useBackend({
      ...backend,
      link(commands, ...rest) {
        if (commands.length !== 2 * LAYERS) throw new Error(`the call has ${commands.length} steps`);
        const linked = backend.link(commands, ...rest);
        return (bindings) => {
          const run = linked(bindings);
          // The bindings keep the memory that the list points to alive.
          kernels = () => [run(0, commands.length), bindings];
          return run;
        };
      },
    });
    model(x);
    return { entrants: [entrant('demitensor', () => model(x)), entrant(KERNELS, () => kernels())] };
  },
};
