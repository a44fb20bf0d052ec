/** MPI waits for ever for a rank that is stuck or cut off, so every exchange is polled, against a time limit. */
import { invalidArgument } from '../../core/arguments.js';
import { DemitensorError } from '../../core/errors.js';
import { environment } from '../../core/host.js';

const SETTING = 'DEMITENSOR_MPI_TIMEOUT';
/** One rank may test or save for a long time while the others wait. */
const USUAL_SECONDS = 1800;

/** An exchange that is under way. Its buffers must be left alone until it has been waited for. */
export interface Request {
  /** Lets the library move what it can, which most do only inside a call. */
  advance(): void;
  wait(): void;
}

export class Exchanges {
  readonly #seconds: number;
  /** The library may write to these until their exchange is over, so they must not be collected. */
  readonly #inUse = new Set<readonly Uint8Array[]>();
  #failure?: DemitensorError;

  constructor() {
    const setting = environment(SETTING) || USUAL_SECONDS;
    this.#seconds = Number(setting);
    if (!(this.#seconds > 0)) throw invalidArgument('openMpi', SETTING, 'a number of seconds above 0', setting);
  }

  /** After one has timed out, the ranks are out of step for good. */
  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  /** `begin` starts one, and gives the function that tells whether it is over. */
  start(buffers: readonly Uint8Array[], begin: () => () => boolean): Request {
    if (this.#failure) throw this.#failure;
    const isOver = begin();
    this.#inUse.add(buffers);
    return {
      advance: isOver,
      wait: () => {
        const deadline = performance.now() + 1000 * this.#seconds;
        while (!this.#failure && !isOver()) {
          if (performance.now() < deadline) continue;
          const problem = `another rank has not answered for ${this.#seconds} s, and may be stuck or cut off; ${SETTING} sets that limit`;
          this.#failure = new DemitensorError('MPI_ERROR', problem);
        }
        if (this.#failure) throw this.#failure;
        this.#inUse.delete(buffers);
      },
    };
  }
}
