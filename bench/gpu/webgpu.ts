/** Gives a contender's process a browser's WebGPU globals, so that all use one adapter with the same features. */
import { create, globals } from 'webgpu';
import { offerSoftwareGpu } from '../../scripts/vulkan.js';

offerSoftwareGpu();
// Dawn holds back shader-f16 on NVIDIA's Vulkan driver, and jax-js has no float16 without it.
const gpu = create(['enable-dawn-features=vulkan_enable_f16_on_nvidia']);
Object.assign(globalThis, globals);
Object.defineProperty(globalThis, 'navigator', { value: { gpu, userAgent: 'Node.js' } });
