/** The page's end of a Worker. */
import type { Given, Operation, Progress, Reply, Request, Result } from '../protocol.js';

/** The Worker's bundle, which tools/bundle.ts puts here. */
declare const WORKER_SOURCE: string;

/** A Worker from a Blob inherits the page's Content-Security-Policy. One from a file would have none. */
const WORKER_URL = URL.createObjectURL(new Blob([WORKER_SOURCE], { type: 'text/javascript' }));

export interface Watch {
  /** Cancels the request, which then rejects. */
  readonly signal: AbortSignal;
  onProgress?(progress: Progress): void;
}

interface Pending extends Watch {
  resolve(result: unknown): void;
  reject(reason: unknown): void;
}

export class Connection {
  readonly #worker = new Worker(WORKER_URL);
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #failure?: Error;

  constructor() {
    this.#worker.addEventListener('message', ({ data }: MessageEvent<Reply>) => this.#receive(data));
    this.#worker.addEventListener('error', ({ message }) => {
      this.#failure = new Error(`The page's Worker failed: ${message || 'this browser could not start it'}`);
      for (const { reject } of this.#pending.values()) reject(this.#failure);
    });
  }

  async call<Name extends Operation>(operation: Name, given: Given<Name>, watch: Watch): Promise<Result<Name>> {
    const { signal } = watch;
    signal.throwIfAborted();
    if (this.#failure) throw this.#failure;
    const id = ++this.#lastId;
    const cancel = (): void => {
      this.#send({ id, cancel: true });
      this.#pending.get(id)?.reject(signal.reason);
    };
    signal.addEventListener('abort', cancel);
    try {
      return await new Promise<Result<Name>>((resolve, reject) => {
        this.#pending.set(id, { ...watch, resolve, reject });
        this.#send({ id, operation, given });
      });
    } finally {
      this.#pending.delete(id);
      signal.removeEventListener('abort', cancel);
    }
  }

  /** Stops all its work at once, and frees whatever it held. */
  close(): void {
    this.#worker.terminate();
  }

  #send(request: Request): void {
    this.#worker.postMessage(request);
  }

  #receive(reply: Reply): void {
    const pending = this.#pending.get(reply.id);
    if ('progress' in reply) pending?.onProgress?.(reply.progress);
    else if ('problem' in reply) pending?.reject(new Error(reply.problem));
    else pending?.resolve(reply.result);
  }
}
