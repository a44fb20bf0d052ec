/** Offers the software GPU of `.cache/lavapipe`, if it is installed, beside any real one. WebGPU prefers a real one. */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { LAVAPIPE } from './setup.js';

export function offerSoftwareGpu(): void {
  const driver = join(LAVAPIPE, 'share/vulkan/icd.d/lvp_icd.x86_64.json');
  if (!existsSync(driver)) return;
  process.env.VK_ADD_DRIVER_FILES = driver;
  // WebGPU looks for the loader by name, and so finds this copy.
  Object.assign(offerSoftwareGpu, {
    loader: createRequire(import.meta.url)('koffi').load(join(LAVAPIPE, 'lib/libvulkan.so.1')),
  });
}
