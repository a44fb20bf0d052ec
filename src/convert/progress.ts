import type { Advance } from '../reports/values.js';

/** How far a conversion or a comparison has come. */
export interface ConversionProgress {
  /**
   * `download`, `parse`, `convert`, `compare` and `survey` count bytes. `sample`, `measure`, `calibrate` and `evaluate` count steps of
   * about equal work.
   */
  readonly stage:
    'download' | 'parse' | 'convert' | 'compare' | 'survey' | 'sample' | 'measure' | 'calibrate' | 'evaluate';
  /** The file that is being downloaded. */
  readonly file?: string;
  /** How much of the stage is done. */
  readonly done: number;
  /** How much there is to do. */
  readonly total: number;
}

/** For a conversion or a comparison. */
export interface WatchOptions {
  /** Stops the work, which then rejects with the signal's reason and leaves no output. */
  signal?: AbortSignal;
  /** Is told how the work goes on. */
  onProgress?: (progress: ConversionProgress) => void;
}

/** Counts a stage's work for `onProgress`, and stops it at the signal. */
export function advancing(
  { signal, onProgress }: WatchOptions,
  stage: ConversionProgress['stage'],
  total = 0,
): Advance {
  let done = 0;
  return (amount, known = total) => {
    signal?.throwIfAborted();
    total = known;
    onProgress?.({ stage, done: Math.min((done += amount), total), total });
  };
}
