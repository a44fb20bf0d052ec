/** Finds a WebGPU device, and says what it can do. */
import { DemitensorError, messageOf } from '../core/errors.js';
import { nodeProcess, requirePackage } from '../core/host.js';
import type { Abilities } from './wgsl/shader.js';

const FEATURES: GPUFeatureName[] = ['shader-f16', 'subgroups'];
const LIMITS = [
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxStorageBuffersPerShaderStage',
  'maxComputeInvocationsPerWorkgroup',
  'maxComputeWorkgroupSizeX',
] as const;

const unavailable = (why: string, cause?: unknown): DemitensorError =>
  new DemitensorError('BACKEND_UNAVAILABLE', `openGpu: ${why}`, { cause });

/** It is held for good, since its devices and buffers must not outlive it. */
let ofPackage: GPU | undefined;

/** The platform's own WebGPU, or else that of the `webgpu` package. */
function findWebGpu(): GPU {
  if (globalThis.navigator?.gpu) return navigator.gpu;
  if (!nodeProcess) throw unavailable('this browser has no WebGPU, or the page is not on https or localhost');
  try {
    return (ofPackage ??= (requirePackage('webgpu') as { create(flags: string[]): GPU }).create([]));
  } catch (error) {
    throw unavailable(
      `in Node it needs the package webgpu, from npm install webgpu: ${messageOf(error).split('\n')[0]}`,
      error,
    );
  }
}

export async function requestDevice(powerPreference: GPUPowerPreference): Promise<GPUDevice> {
  const adapter = await findWebGpu().requestAdapter({ powerPreference });
  if (!adapter) throw unavailable('WebGPU found no adapter; check the graphics driver');
  const requiredFeatures = FEATURES.filter((name) => adapter.features.has(name));
  const requiredLimits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]]));
  try {
    return await adapter.requestDevice({ requiredFeatures, requiredLimits });
  } catch (error) {
    throw unavailable(`the adapter gave no device: ${messageOf(error)}`, error);
  }
}

export function abilitiesOf({ features, limits, adapterInfo }: GPUDevice): Abilities {
  const webGpu = globalThis.navigator?.gpu ?? ofPackage;
  const { subgroupMinSize, subgroupMaxSize } = adapterInfo;
  const numbered = features.has('subgroups') && webGpu?.wgslLanguageFeatures.has('subgroup_id');
  return {
    halves: features.has('shader-f16'),
    subgroupSize: numbered && subgroupMinSize === subgroupMaxSize ? subgroupMinSize : undefined,
    threads: Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX) >= 256 ? 256 : 128,
    mostBuffers: limits.maxStorageBuffersPerShaderStage,
    // Shaders count bytes in 32 bits, and buffers are whole multiples of 256.
    mostBytes: 256 * Math.floor(Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize, 0xffffff00) / 256),
  };
}
