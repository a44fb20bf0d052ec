/** Starts the Workers that help with Wasm kernels, in Node or in a browser. */
import { messageOf } from '../../core/errors.js';
import { nodeProcess } from '../../core/host.js';
import { HELPER_SOURCE, type HelperData } from './protocol.js';

function mayBlock(): boolean {
  try {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 1, 0);
    return true;
  } catch {
    return false;
  }
}

/** Why this thread can have no helpers, as far as that shows without starting one. */
export function whyNoHelpers(): string | undefined {
  if (typeof SharedArrayBuffer === 'undefined' || (!nodeProcess && globalThis.crossOriginIsolated === false))
    return 'memory cannot be shared without cross-origin isolation';
  if (!mayBlock()) return "a page's main thread cannot wait for others: use a Worker";
  if (nodeProcess?.permission?.has('worker') === false) return 'this process has no permission to start Workers';
  return nodeProcess || typeof Worker !== 'undefined' ? undefined : 'there are no Workers here';
}

let scriptUrl: string | undefined;

/** The helper ends with this thread, and does not keep it alive. `failed` may be called now or later. */
export function startHelper(data: HelperData, failed: (reason: string) => void): void {
  const fail = (cause: unknown): void => failed(`a Worker could not start: ${messageOf(cause)}`);
  try {
    if (nodeProcess) {
      const { Worker } = nodeProcess.getBuiltinModule('node:worker_threads');
      const source = `(${HELPER_SOURCE})(process.getBuiltinModule('node:worker_threads').workerData)`;
      // The user's flags and NODE_OPTIONS would load their hooks into each helper.
      new Worker(source, { eval: true, workerData: data, execArgv: [], env: {} }).on('error', fail).unref();
    } else {
      const source = `onmessage = ({ data }) => (${HELPER_SOURCE})(data)`;
      const worker = new Worker((scriptUrl ??= URL.createObjectURL(new Blob([source], { type: 'text/javascript' }))));
      worker.onerror = (event) => {
        event.preventDefault();
        fail(event.message ?? 'the Content-Security-Policy may lack worker-src blob:');
      };
      worker.postMessage(data);
    }
  } catch (error) {
    fail(error);
  }
}
