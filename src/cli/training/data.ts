/** Reads a file of samples and labels. */
import { option } from '../../core/audience.js';
import { DemitensorError, show } from '../../core/errors.js';
import type { StoredTensor } from '../../io/format.js';
import { allIds, IdsNotFound } from '../../io/ids.js';
import { fileError, quote } from '../../io/messages.js';
import type { OpenContents } from '../../io/reading.js';
import { numberIn, THOUSANDS } from '../../io/text/csv-cells.js';
import { tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';
import { openInput } from '../input.js';
import { readRows, readValues, type Rows } from './rows.js';

export interface Samples {
  readonly data: Rows;
  readonly label?: Tensor;
}

export interface SampleFile {
  readonly samples: Samples;
  readonly columnNames?: readonly string[];
}

export interface DataFlags {
  readonly field?: string;
  readonly label?: string;
  readonly header?: boolean;
  readonly columnOrder?: readonly string[];
}

export type Note = (text: string) => void;

const SAMPLES = 'data';
const LABEL_ADVICE = '--label names the labels';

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
async function open(path: string, { field, label, header, columnOrder }: DataFlags): Promise<OpenContents> {
  const opening = { shared: ['field', 'id', 'header'], jsonField: SAMPLES, columnOrder };
  try {
    return await openInput('train', path, { field, id: label, header }, opening);
  } catch (cause) {
    if (!(cause instanceof IdsNotFound)) throw cause;
    throw new DemitensorError(cause.code, `${cause.message}; ${LABEL_ADVICE}`, { cause });
  }
}

export async function readSamples(path: string, flags: DataFlags, labelled: boolean, note: Note): Promise<SampleFile> {
  const { field = SAMPLES, label = 'label' } = flags;
  const file = await open(path, { ...flags, label: labelled ? label : flags.label });
  try {
    for (const text of file.notes ?? []) note(text.replace(option('id'), '--label'));
    const { isText, columnNames } = file;
    const data = await readRows(file.name, isText ? file.tensors[0] : find(file, field, '--field names the samples'));
    if (!labelled) return { samples: { data }, columnNames };
    const areIds = isText || file.ids?.name === label;
    const labels = await (areIds ? labelsFromIds(file) : readValues(file.name, find(file, label, LABEL_ADVICE)));
    return { samples: { data, label: labels }, columnNames };
  } finally {
    await file.close();
  }
}
