/** `node scripts/ensure.js STEP...` runs the named steps of setup.js. */
import { join } from 'node:path';
import {
  build,
  cereal,
  install,
  lavapipe,
  llama,
  llamaSource,
  mpich,
  openmpi,
  postgres,
  python,
  ROOT,
} from './setup.js';

const STEPS = {
  install,
  build,
  python,
  llama,
  'llama-source': llamaSource,
  cereal,
  mpich,
  openmpi,
  postgres,
  lavapipe,
  'bench-peers': () => install(join(ROOT, 'bench')),
  examples: () => install(join(ROOT, 'examples')),
};

for (const step of process.argv.slice(2)) STEPS[step]();
