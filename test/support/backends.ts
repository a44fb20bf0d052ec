import { before, describe, it } from 'node:test';
import type { Backend } from '../../src/backends/backend.js';
import { createNativeBackend, OPTIONAL_FEATURES } from '../../src/backends/native/backend.js';
import { useBackend } from '../../src/backends/runtime.js';
import { createWasmBackend } from '../../src/backends/wasm/backend.js';

/** Each throws the reason why it cannot run. */
export const FACTORIES = {
  avx512: () => createNativeBackend('avx512'),
  avx2: () => createNativeBackend('avx2'),
  wasm: createWasmBackend,
  'avx512 without its optional features': () => {
    if (createNativeBackend('avx512').features.length === 0) throw new Error('this processor has none to leave out');
    return createNativeBackend('avx512', OPTIONAL_FEATURES);
  },
};

function createAll(title: string, reducedFeatures: boolean) {
  return Object.entries(FACTORIES)
    .slice(0, reducedFeatures ? 4 : 3)
    .flatMap(([name, create]): { name: string; backend: Backend }[] => {
      try {
        return [{ name, backend: create() }];
      } catch (error) {
        it(`${title} on ${name}`, { skip: (error as Error).message });
        return [];
      }
    });
}

/** The backends that this CPU has. The others are reported as skipped, with the reason. */
export function availableBackends(title: string, { reducedFeatures = false } = {}) {
  return createAll(title, reducedFeatures).map(({ backend }) => backend);
}

/** Runs a suite on each backend that this CPU has, and reports the others as skipped, with the reason. */
export function onEachBackend(title: string, suite: (backend: Backend) => void, { reducedFeatures = false } = {}) {
  for (const { name, backend } of createAll(title, reducedFeatures)) {
    describe(`${title} on ${name}`, () => {
      before(() => useBackend(backend));
      suite(backend);
    });
  }
}
