import type { Backend } from '../../src/backends/backend.js';
import { linkOneByOne } from '../../src/backends/commands.js';

/** A backend like the one given, whose every job goes to `run`, those of plans too. It has no resident memory. */
export function intercepted(
  { name, target, features, mostThreads, copiesOperands }: Omit<Backend, 'run' | 'link'>,
  run: Backend['run'],
): Backend {
  return {
    ...{ name, target, features, mostThreads, copiesOperands, run },
    link: (commands, slots, threads) =>
      linkOneByOne(commands, slots, (job, storages) =>
        run({ ...job, regions: job.regions.map((region, at) => ({ ...region, storage: storages[at] })) }, threads),
      ),
  };
}
