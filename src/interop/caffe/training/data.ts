/** Reads a file of samples and labels. */
import { option } from '../../../core/audience.js';
import { DemitensorError, show } from '../../../core/errors.js';
import type { Source } from '../../../io/bytes/source.js';
import type { StoredTensor } from '../../../io/format.js';
import { allIds, IdsNotFound } from '../../../io/ids.js';
import { fileError, quote } from '../../../io/messages.js';
import { checkOptions, READER_OPTIONS } from '../../../io/options.js';
import { advancing } from '../../../io/progress.js';
import { openContents, type OpenContents } from '../../../io/reading.js';
import { numberIn, THOUSANDS } from '../../../io/text/csv-cells.js';
import { tensor } from '../../../tensor/creation.js';
import type { Tensor } from '../../../tensor/tensor.js';
import { TRAIN, type TrainOptions } from './options.js';
import { readRows, readValues, type Keeping, type Rows } from './rows.js';

export interface Samples {
  readonly data: Rows;
  readonly label?: Tensor;
}

export interface SampleFile {
  readonly name: string;
  readonly notes: readonly string[];
  readonly samples: Samples;
  readonly columnNames?: readonly string[];
}

export interface DataOptions extends Pick<TrainOptions, 'field' | 'label' | 'header' | 'onProgress'>, Keeping {
  readonly columnOrder?: readonly string[];
}

const SAMPLES = 'data';
const labelAdvice = (): string => `${option('label')} names the labels`;

function find(file: OpenContents, name: string, advice: string): StoredTensor {
  const exact = file.tensors.filter((stored) => stored.name === name);
  const found =
    exact.length > 0 ? exact : file.tensors.filter((stored) => [name, `${name}s`].includes(stored.name.toLowerCase()));
  if (found.length === 1) return found[0];
  const names = show([...file.tensors, ...(file.ids ? [file.ids] : [])].map((stored) => stored.name));
  throw fileError('TENSOR_NOT_FOUND', file.name, `needs one tensor named ${quote(name)}, and has ${names}; ${advice}`);
}

async function labelsFromIds({ name, ids }: OpenContents): Promise<Tensor> {
  const labels = (await allIds(ids!)).map((id, row) => {
    const label = typeof id === 'number' ? id : numberIn(id);
    if (label !== undefined && !THOUSANDS.test(`${id}`)) return label;
    const problem = label === undefined ? 'and not a number' : 'whose comma could be decimal or separate thousands';
    throw fileError('INVALID_FILE', name, `the label of row ${row} is ${show(id)}, ${problem}`);
  });
  return tensor(Float64Array.from(labels));
}

/** To the readers of text, labels are the rows' ids. */
async function open(source: Source, options: DataOptions): Promise<OpenContents> {
  const { field, label, header, columnOrder, signal } = options;
  const opening = {
    shared: ['field', 'id', 'header'],
    jsonField: SAMPLES,
    columnOrder,
    signal,
    onProgress: advancing(options, 'parse'),
  };
  try {
    return await openContents(TRAIN, source, {
      ...opening,
      options: checkOptions(TRAIN, READER_OPTIONS, { field, id: label, header }),
    });
  } catch (cause) {
    if (!(cause instanceof IdsNotFound)) throw cause;
    throw new DemitensorError(cause.code, `${cause.message}; ${labelAdvice()}`, { cause });
  }
}

export async function readSamples(source: Source, options: DataOptions, labelled: boolean): Promise<SampleFile> {
  const { field = SAMPLES, label = 'label' } = options;
  const file = await open(source, { ...options, label: labelled ? label : options.label });
  try {
    const { name, isText, columnNames } = file;
    const notes = (file.notes ?? []).map((text) => text.replace(option('id'), option('label')));
    const stored = isText ? file.tensors[0] : find(file, field, `${option('field')} names the samples`);
    const data = await readRows(name, stored, options);
    if (!labelled) return { name, notes, samples: { data }, columnNames };
    const areIds = isText || file.ids?.name === label;
    const labels = await (areIds ? labelsFromIds(file) : readValues(name, find(file, label, labelAdvice())));
    return { name, notes, samples: { data, label: labels }, columnNames };
  } finally {
    await file.close();
  }
}
