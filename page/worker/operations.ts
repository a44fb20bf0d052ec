import { describeEntry, type StoredTensor } from '../../src/io/format.js';
import { metadataEntries } from '../../src/io/metadata.js';
import { checkReadable, type OpenContents } from '../../src/io/reading.js';
import { formatMetadata } from '../../src/reports/contents-text.js';
import { coverageOf } from '../../src/reports/coverage.js';
import { bytesToSurvey, isFloating, planSurvey, type Surveyor } from '../../src/reports/file-survey.js';
import { choicesOf } from '../../src/reports/planning/choices.js';
import { statisticsOf } from '../../src/reports/statistics.js';
import { ValueReader } from '../../src/reports/values.js';
import type { Given, Listing, Operation, Result } from '../protocol.js';
import { excerptOf } from './excerpt.js';
import { modelsAmong } from './models.js';
import { openModel } from './opening.js';
import { recallOf } from './recall.js';

/** Counts bytes that are done, and throws once the request is cancelled. */
export type Report = (bytes: number, totalBytes: number) => void;

type Handlers = { [Name in Operation]: (given: Given<Name>, report: Report) => Promise<Result<Name>> };

const MILLISECONDS_BETWEEN_PAUSES = 50;
let lastPause = 0;

/** Parsed text is read from memory, which never waits, so without pauses no message would get in to cancel the work. */
function pausing(stored: StoredTensor): StoredTensor {
  return {
    ...stored,
    async readInto(target, offset) {
      if (performance.now() - lastPause > MILLISECONDS_BETWEEN_PAUSES) {
        await new Promise((resume) => setTimeout(resume));
        lastPause = performance.now();
      }
      await stored.readInto(target, offset);
    },
  };
}

function listingOf(file: OpenContents): Listing {
  const { name, format, shards, ids, metadata, notes = [], tensors } = file;
  return {
    name,
    format,
    shards: shards.length,
    coverage: coverageOf(file),
    ids: ids && { name: ids.name, count: ids.count },
    metadata: metadataEntries(metadata).map(([key, value]) => [key, formatMetadata(value)]),
    notes,
    tensors: tensors.map((stored, index) => ({ ...describeEntry(stored), index, floating: isFloating(stored) })),
  };
}

/** The others serve the model that `open` has opened. */
export function createOperations(): Handlers {
  let file: OpenContents;
  /** A plan covers every tensor, which is too slow to redo for each that is picked. */
  let plan: { formats: string; surveyor: Surveyor } | undefined;
  return {
    async open({ files, choice, settings: options }, report) {
      const models = await modelsAmong(files);
      const choices = [...models.keys()];
      if (choices.length === 0) throw new Error('That folder has no files of its own.');
      if (choices.length > 1 && choice === undefined) return { choices };
      const opened = await openModel(files, models.get(choice ?? choices[0])!, { options, onProgress: report });
      file = { ...opened, tensors: opened.tensors.map(pausing) };
      return listingOf(file);
    },
    excerpt: ({ index, corner }) => excerptOf(file, file.tensors[index], corner),
    async statistics({ index }, report) {
      const stored = file.tensors[index];
      checkReadable(file.name, stored);
      return statisticsOf(stored, new ValueReader(file.name), (bytes) => report(bytes, stored.byteLength));
    },
    recall: ({ index, metric }, report) => recallOf(file.name, file.tensors[index], metric, report),
    async survey({ index, formats }, report) {
      if (plan?.formats !== formats) {
        plan = { formats, surveyor: planSurvey(file, choicesOf(formats), { keep: [] }) };
      }
      const tensors = index === undefined ? file.tensors : [file.tensors[index]];
      const total = bytesToSurvey(tensors);
      return plan.surveyor(tensors, (bytes) => report(bytes, total));
    },
  };
}
