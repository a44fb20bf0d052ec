/** What a checkpoint keeps of the run that made it, in a layout that docs/prototxt.md describes. */
import { advise, option } from '../../../core/audience.js';
import { fileError } from '../../../io/messages.js';
import { versionedMetadata } from '../../../io/versions.js';

const KEY = 'demitensor.train';
const VERSION = 1;

export interface RunSettings {
  /** Over all ranks. */
  readonly batchSize: number;
  /** Absent for DummyData. */
  readonly rows?: number;
  readonly dtype: string;
  readonly fakeQuantize?: string;
  readonly lossScale: boolean;
}

export function metadataOf(settings: RunSettings): Record<string, string> {
  return { [KEY]: JSON.stringify({ version: VERSION, ...settings }) };
}

/** A step says where in the data a run is only as long as this stays the same. */
export function samplingOf({ batchSize, rows }: RunSettings): string {
  return `batches of ${batchSize} from ${rows === undefined ? 'DummyData' : `${rows} rows`}`;
}

function precisionOf({ dtype, fakeQuantize, lossScale }: RunSettings): string {
  const asked = [fakeQuantize && option('fakeQuantize', fakeQuantize), !lossScale && option('lossScale', false)];
  return [dtype, ...asked].filter(Boolean).join(advise({ program: ' with ', command: ' ' }));
}

/** Throws if the run cannot go on from the checkpoint, and gives warnings. One that a program saved has no settings. */
export function checkResumable(file: string, metadata: Readonly<Record<string, string>>, now: RunSettings): string[] {
  const before = versionedMetadata(file, metadata, KEY, VERSION) as RunSettings | undefined;
  if (!before) return [];
  if (samplingOf(before) !== samplingOf(now)) {
    throw fileError('INVALID_FILE', file, `was trained on ${samplingOf(before)}, but this run has ${samplingOf(now)}`);
  }
  if (precisionOf(before) === precisionOf(now)) return [];
  return [`${file} was trained in ${precisionOf(before)}, and goes on in ${precisionOf(now)}`];
}
