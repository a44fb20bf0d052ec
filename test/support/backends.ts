import { before, describe, it } from 'node:test';
import { NATIVE_BACKENDS, type Backend } from '../../src/backends/backend.js';
import { createNativeBackend, fastestNativeName, variantOf } from '../../src/backends/native/backend.js';
import { useBackend } from '../../src/backends/runtime.js';
import { createWasmBackend } from '../../src/backends/wasm/backend.js';

const withFeatures = (name: string, features: readonly string[]) => () => {
  if (`${variantOf(name).features}` === `${features}`) throw new Error(`that is what ${name} has on this processor`);
  return createNativeBackend(name, features);
};

/** Under emulation, Wasm would only test the emulator, and slowly. */
const NATIVE_ONLY = Boolean(process.env.DEMITENSOR_TEST_NATIVE);
if (NATIVE_ONLY) createNativeBackend(fastestNativeName(true));

const MAIN = {
  ...Object.fromEntries(NATIVE_BACKENDS.map((name) => [name, () => createNativeBackend(name)])),
  ...(!NATIVE_ONLY && { wasm: createWasmBackend }),
};

/** Each throws the reason why it cannot run. */
export const FACTORIES = {
  ...MAIN,
  'avx512 without its optional features': withFeatures('avx512', []),
  'avx2 with the other choice of VNNI': () =>
    withFeatures('avx2', variantOf('avx2').features.length > 0 ? [] : ['vnni'])(),
  'neon without the dot product': withFeatures('neon', []),
};

function createAll(title: string, reducedFeatures: boolean) {
  return Object.entries(reducedFeatures ? FACTORIES : MAIN).flatMap(
    ([name, create]): { name: string; backend: Backend }[] => {
      try {
        return [{ name, backend: create() }];
      } catch (error) {
        it(`${title} on ${name}`, { skip: (error as Error).message });
        return [];
      }
    },
  );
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
