/** Fits a file's samples to a net, and finds what is wrong with them before training does. */
import { advise, option } from '../../../core/audience.js';
import { show } from '../../../core/errors.js';
import { product } from '../../../core/numbers.js';
import { fileError } from '../../../io/messages.js';
import { sameShape } from '../../../ops/shapes.js';
import type { Tensor } from '../../../tensor/tensor.js';
import type { DataDescription, NetDetails } from '../net.js';
import type { Samples } from './data.js';
import { rearranged, slabsIn } from './rows.js';

type Shape = readonly number[];
type Note = (text: string) => void;

const asked = (shape: Shape): string =>
  advise({
    program: `${option('sampleShape')}: [${shape.join(', ')}]`,
    command: option('sampleShape', shape.join('x')),
  });

const isChannelCount = (size: number): boolean => [1, 3, 4].includes(size);

function checkFinite(path: string, values: Tensor, first: number): void {
  const finite = values.isFinite().reshape([values.shape[0], -1]).all({ axis: 1 });
  const row = (finite.toArray() as unknown[]).findIndex((each) => !each);
  if (row >= 0) throw fileError('INVALID_FILE', path, `row ${first + row} has a NaN or an infinity`);
}

/** Gives the largest value of the data. */
async function checkSamples(path: string, { data, label }: Samples): Promise<number> {
  if (product(data.shape) === 0 || data.shape.length === 0)
    throw fileError('INVALID_SHAPE', path, `its data has shape ${show(data.shape)}, and so no samples`);
  const [rows] = data.shape;
  if (label && label.shape[0] !== rows)
    throw fileError('INVALID_SHAPE', path, `has ${rows} rows of data, but labels of shape ${show(label.shape)}`);
  let largest = -Infinity;
  for await (const [slab, first] of slabsIn(data)) {
    checkFinite(path, slab, first);
    largest = Math.max(largest, Number(slab.max().item()));
  }
  if (label) checkFinite(path, label, 0);
  return largest;
}

function channelsFirst(data: Tensor, wanted: Shape | undefined, note: Note): Tensor {
  const sample = data.shape.slice(1);
  if (sample.length === 2) return data.reshape([-1, 1, ...sample]);
  if (sample.length !== 3 || !isChannelCount(sample[2]) || isChannelCount(sample[0]) || sample[0] === wanted?.[0])
    return data;
  note(`samples of shape ${show(sample)} are taken to have their channels last`);
  return data.transpose([0, 3, 1, 2]);
}

/** Grey squares are the one kind of image whose flat rows can be put together in only one way. */
function squareOf(path: string, size: number): Shape {
  const side = Math.sqrt(size);
  if (Number.isInteger(side)) return [1, side, side];
  const advice = `give their shape in the order of the file, as in ${asked([32, 32, 3])}`;
  throw fileError('INVALID_SHAPE', path, `has rows of ${size} numbers, but the net takes images; ${advice}`);
}

/** Images as `[rows, channels, height, width]`, and anything else as the net states it, where that has as many values. */
function arranged(path: string, data: Tensor, { sampleShape, takesImages }: DataDescription, note: Note): Tensor {
  const sample = data.shape.slice(1);
  const size = product(sample);
  if (sampleShape && sameShape(sample, sampleShape)) return data;
  const fits = sampleShape && product(sampleShape) === size;
  if (sample.length > 1)
    return fits && sampleShape.length === 1 ? data.reshape([-1, size]) : channelsFirst(data, sampleShape, note);
  const shape = fits ? sampleShape : takesImages ? squareOf(path, size) : [size];
  if (shape.length === 3 && (!fits || shape[0] > 1))
    note(`rows of ${size} numbers are taken as images of shape ${show(shape)}; ${option('sampleShape')} gives another`);
  return data.reshape([-1, ...shape]);
}

/** `stated` is the shape that the user says a sample has in the file. */
export async function fitted(
  path: string,
  samples: Samples,
  description: DataDescription,
  stated: Shape | undefined,
  note: Note,
): Promise<Samples> {
  const largest = await checkSamples(path, samples);
  const { data, label } = samples;
  if (stated && product(stated) !== product(data.shape.slice(1))) {
    const problem = `its samples have shape ${show(data.shape.slice(1))}, which ${asked(stated)} does not fit`;
    throw fileError('INVALID_SHAPE', path, problem);
  }
  if (description.takesBytes && largest <= 1)
    note('no value is above 1, but the net scales or centres its data as if that ran from 0 to 255');
  const arrange = (some: Tensor, isFirst: boolean): Tensor => {
    const own = stated ? some.reshape([-1, ...stated]) : some;
    return stated?.length === 1 ? own : arranged(path, own, description, isFirst ? note : () => {});
  };
  return { data: await rearranged(data, arrange), label };
}

export function checkAlike(path: string, test: Samples, sampleShape: Shape, labelShape?: Shape): void {
  const misfit = (what: string, { shape }: { shape: Shape }, wanted: Shape): Error =>
    fileError(
      'INVALID_SHAPE',
      path,
      `its ${what} have shape ${show(shape.slice(1))}, but those for training have ${show(wanted)}`,
    );
  if (!sameShape(test.data.shape.slice(1), sampleShape)) throw misfit('samples', test.data, sampleShape);
  if (test.label && labelShape && product(test.label.shape.slice(1)) !== product(labelShape))
    throw misfit('labels', test.label, labelShape);
}

export function checkLabels(path: string, { label }: Samples, { classes, ignoredLabel }: NetDetails): void {
  if (!label || classes === undefined) return;
  const values = label.toFloat64Array();
  const at = values.findIndex(
    (value) => !(Number.isInteger(value) && value >= 0 && value < classes) && value !== ignoredLabel,
  );
  if (at < 0) return;
  const row = Math.floor(at / (values.length / label.shape[0]));
  const problem = `row ${row} has the label ${values[at]}, but the net has ${classes} classes, 0 to ${classes - 1}`;
  throw fileError('INDEX_OUT_OF_RANGE', path, problem);
}
