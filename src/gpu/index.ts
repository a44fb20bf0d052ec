export { openGpu, type Gpu, type GpuInfo, type GpuOptions, type OnGpu, type OnHostOrGpu } from './gpu.js';
export { GpuTensor } from './tensor.js';
