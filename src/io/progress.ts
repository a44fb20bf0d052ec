/** How a long call is followed and stopped. */
import { checkCallback } from '../core/arguments.js';
import { readSignal } from './waiting.js';

/** How far a long call has come. */
export interface Progress {
  /**
   * What is being done, which says what is counted. Later versions may add more.
   * - `download`, `load`, `parse`, `read`, `convert`, `compare`, `survey` and `search` count bytes.
   * - `texts`, `tokens`, `rows`, `queries` and `steps` count what they name.
   * - `sample`, `measure`, `calibrate` and `evaluate` count parts of about equal work.
   */
  readonly stage:
    | 'download'
    | 'load'
    | 'parse'
    | 'read'
    | 'convert'
    | 'compare'
    | 'survey'
    | 'search'
    | 'texts'
    | 'tokens'
    | 'rows'
    | 'queries'
    | 'steps'
    | 'sample'
    | 'measure'
    | 'calibrate'
    | 'evaluate';
  /** The file, where a stage goes through several in turn. */
  readonly file?: string;
  /** How much of the stage is done. */
  readonly done: number;
  /** How much there is to do. */
  readonly total: number;
}

/** For any call that takes long. */
export interface TaskOptions {
  /** Stops the work, which then rejects with the signal's reason, and leaves no file or index half changed. */
  signal?: AbortSignal;
  /** Is told how the work goes on. */
  onProgress?: (progress: Progress) => void;
}

export const TASK_OPTIONS = ['signal', 'onProgress'] as const;

export function checkTask(operation: string, { signal, onProgress }: TaskOptions): void {
  readSignal(operation, signal);
  checkCallback(operation, 'onProgress', onProgress);
}

/** Counts bytes as they are read. A task that learns its total late gives it here. */
export type Advance = (bytes: number, totalBytes?: number) => void;

/** Counts a stage's work for `onProgress`, and stops it at the signal. */
export function advancing({ signal, onProgress }: TaskOptions, stage: Progress['stage'], total = 0): Advance {
  let done = 0;
  return (amount, known = total) => {
    signal?.throwIfAborted();
    total = known;
    onProgress?.({ stage, done: Math.min((done += amount), total), total });
  };
}
