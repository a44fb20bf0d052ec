import { DemitensorError } from '../../core/errors.js';
import { roundUp } from '../../core/numbers.js';
import { Builder, CACHE_LINE } from '../../ir/builder.js';
import type { Target } from '../../ir/target.js';
import type { Job } from '../../kernels/job.js';
import { dumpKernel } from '../dump.js';
import { MOST_PAGES, WASM_PAGE } from './binary.js';
import { lower } from './lower.js';

export interface Kernel {
  run(frame: number, chunk: number, scratch: number): void;
  readonly scratchBytes: number;
  /** The module, where other threads may need it. */
  readonly code?: Uint8Array;
}

const MOST_KERNELS = 4096;

/** A Wasm memory, and the kernels that work in it. */
export class Workspace {
  readonly memory: WebAssembly.Memory;
  readonly #kernels = new Map<string, Kernel>();

  constructor(
    private readonly target: Target,
    readonly shared: boolean,
  ) {
    this.memory = new WebAssembly.Memory(shared ? { initial: 1, maximum: MOST_PAGES, shared } : { initial: 1 });
  }

  /** All of the memory, grown to at least `needed` bytes. */
  bytes(needed = 0): Uint8Array {
    const missing = needed - this.memory.buffer.byteLength;
    try {
      if (missing > 0) this.memory.grow(Math.ceil(missing / WASM_PAGE));
    } catch (cause) {
      throw new DemitensorError('TOO_LARGE', `WebAssembly memory cannot grow to ${needed} bytes`, { cause });
    }
    return new Uint8Array(this.memory.buffer);
  }

  kernelOf({ name, build }: Job): Kernel {
    let kernel = this.#kernels.get(name);
    if (!kernel) {
      const program = Builder.build(name, this.target, build);
      const code = lower(program, this.target, this.shared);
      dumpKernel(name, 'wasm', code);
      const { exports } = new WebAssembly.Instance(new WebAssembly.Module(code), { env: { memory: this.memory } });
      kernel = {
        run: exports.run as Kernel['run'],
        scratchBytes: roundUp(program.scratchBytes, CACHE_LINE),
        code: this.shared ? code : undefined,
      };
      if (this.#kernels.size >= MOST_KERNELS) this.#kernels.clear();
      this.#kernels.set(name, kernel);
    }
    return kernel;
  }
}
