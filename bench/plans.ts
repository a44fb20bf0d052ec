/** How much of a warm compiled call is JavaScript: the call is timed against its own list of kernels, run directly. */
import type * as Contender from './contenders/small-steps.js';
import { faster, type Row } from './measure.js';
import { bundledContender, entrantOf } from './own-process.js';

const [STEPS, CALLS] = [400, 1000];
const KERNELS = 'its kernels alone';

export const planRow: Row = {
  name: `compiled call of ${STEPS} small steps`,
  rounds: 15,
  targets: [faster(0.95, [KERNELS])],
  async prepare({ backend, threads }) {
    const { smallSteps } = await bundledContender<typeof Contender>('small-steps');
    const { call, kernels } = smallSteps(STEPS, { backend, threads });
    return { entrants: [entrantOf('demitensor', call, CALLS), entrantOf(KERNELS, kernels, CALLS)] };
  },
};
