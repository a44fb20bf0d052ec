import { configure, DemitensorError } from '../src/index.js';

/** The backends that run here. It says which it skips, and why. */
export function runnableBackends(): string[] {
  return ['avx512', 'avx2', 'wasm', 'neon'].filter((backend) => {
    try {
      configure({ backend });
      return true;
    } catch (error) {
      if (!(error instanceof DemitensorError)) throw error;
      console.log(`skipped: ${error.message}`);
      return false;
    }
  });
}
