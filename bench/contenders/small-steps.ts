/** A compiled call of many small steps, and its own list of kernels, run directly. */
import { currentRuntime, useBackend } from '../../src/backends/runtime.js';
import { compile, configure, linear, randn, type Tensor } from '../../src/index.js';

const WIDTH = 64;

export function smallSteps(
  steps: number,
  settings: { backend: string; threads: number },
): Record<'call' | 'kernels', () => unknown> {
  configure(settings);
  const { backend } = currentRuntime();
  const weights = Array.from({ length: steps / 2 }, (_, seed) => randn([WIDTH, WIDTH], { seed }));
  const x = randn([1, WIDTH], { seed: steps / 2 });
  const model = compile((input: Tensor) => weights.reduce((y, weight) => linear(y, weight).relu().rmsNorm(), input));

  let kernels!: () => unknown;
  useBackend({
    ...backend,
    link(commands, ...rest) {
      if (commands.length !== steps) throw new Error(`the call has ${commands.length} steps`);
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
  return { call: () => model(x), kernels: () => kernels() };
}
