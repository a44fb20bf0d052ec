/** From the files and options of `train` to a trainer. */
import { advise, option } from '../../../core/audience.js';
import { show } from '../../../core/errors.js';
import { openSource, readBytes, type Source } from '../../../io/bytes/source.js';
import type { Spool } from '../../../io/bytes/spool.js';
import { selectTensors } from '../../../io/globs.js';
import { fileError } from '../../../io/messages.js';
import { Trainer } from '../../../nn/trainer.js';
import { sameShape } from '../../../ops/shapes.js';
import { describeData, detailsOf, parseNet, type DataDescription, type Net } from '../net.js';
import type { NetBatch } from '../node.js';
import { parseSolver, type Solver } from '../solver.js';
import { LONGEST_TEXT } from '../syntax.js';
import { readSamples, type SampleFile, type Samples } from './data.js';
import { checkAlike, checkLabels, fitted } from './fitting.js';
import { TRAIN, type TrainOptions } from './options.js';
import { meanOf, type Keeping } from './rows.js';
import { withWeights } from './weights.js';

export interface Setup {
  readonly net: Net;
  readonly solver: Solver;
  readonly solverFile: string;
  readonly trainer: Trainer<NetBatch>;
  readonly train?: Samples;
  readonly test?: Samples;
  /** All that the nodes compute in. */
  readonly dtype: string;
  readonly warnings: string[];
}

type NamedSamples = Samples & Pick<SampleFile, 'name' | 'columnNames'>;

async function readPrototxt(given: Source, { signal }: TrainOptions): Promise<{ file: string; text: string }> {
  const chooseFile = (folder: string): never => {
    throw fileError('IO_ERROR', folder, 'is a folder, not a prototxt');
  };
  const source = await openSource(TRAIN, given, { chooseFile, signal });
  try {
    const { name: file, byteLength } = source;
    if (byteLength > LONGEST_TEXT)
      throw fileError('TOO_LARGE', file, `is over the limit of ${LONGEST_TEXT} bytes for a prototxt`);
    return { file, text: new TextDecoder().decode(await readBytes(source, 0, byteLength)) };
  } finally {
    await source.close?.();
  }
}

async function readData(
  described: DataDescription,
  options: TrainOptions & Keeping,
  notes: string[],
): Promise<{ train?: NamedSamples; test?: NamedSamples }> {
  const samplesIn = async (
    source: Source | undefined,
    wanted: DataDescription,
    columnOrder?: readonly string[],
  ): Promise<NamedSamples | undefined> => {
    if (source === undefined) return undefined;
    const {
      name,
      samples,
      columnNames,
      notes: own,
    } = await readSamples(source, { ...options, columnOrder }, wanted.hasLabel);
    const note = (text: string): void => void notes.push(`${name}: ${text}`);
    own.forEach(note);
    return { ...(await fitted(name, samples, wanted, options.sampleShape, note)), name, columnNames };
  };
  const train = await samplesIn(options.train, described);
  const sampleShape = train?.data.shape.slice(1) ?? described.sampleShape!;
  if (!sameShape(sampleShape, described.sampleShape ?? sampleShape))
    notes.push(
      `${train!.name}: samples have shape ${show(sampleShape)}, where the net states ${show(described.sampleShape)}`,
    );
  const test = await samplesIn(options.test, { ...described, sampleShape }, train?.columnNames);
  if (test) checkAlike(test.name, test, sampleShape, train?.label?.shape.slice(1));
  return { train, test };
}

/** Large samples are copied to temporary files, which join `spools` for the caller to close. */
export async function setUp(
  netSource: Source,
  solverSource: Source,
  options: TrainOptions,
  spools: Spool[] = [],
): Promise<Setup> {
  const { group, masterWeights = true, lossScale = true } = options;
  const { file: netFile, text: netText } = await readPrototxt(netSource, options);
  // A stream can be read only once.
  const { file: solverFile, text: solverText } =
    solverSource === netSource ? { file: netFile, text: netText } : await readPrototxt(solverSource, options);
  const described = describeData(netText, netFile);
  if (options.train === undefined && !described.invents)
    throw fileError(
      'INVALID_ARGUMENT',
      netFile,
      `reads data, and the source that it names is not opened; give ${advise({ program: option('train'), command: '--train FILE' })}, with tensors data and label`,
    );
  const notes: string[] = [];
  const { train, test } = await readData(described, { ...options, spools }, notes);
  const [sampleShape, labelShape] = [train?.data, train?.label].map((values) => values?.shape.slice(1));
  const net = parseNet(netText, {
    file: netFile,
    sampleShape,
    labelShape,
    batchSize: options.batchSize,
    dtype: options.dtype,
  });
  const details = detailsOf(TRAIN, net);
  if (train) checkLabels(train.name, train, details);
  if (test) checkLabels(test.name, test, details);
  const rows = train?.data.shape[0] ?? net.samplesPerEpoch;
  const stepsPerEpoch = rows && Math.ceil(rows / (net.batchSize.train * (group?.size ?? 1)));
  const solver = parseSolver(solverText, net, { file: solverFile, stepsPerEpoch });
  const seed = options.seed ?? solver.seed ?? 0;
  const dtype = options.dtype ?? solver.trainerOptions.dtype ?? 'float32';
  if (!masterWeights && dtype === 'float32') notes.push(`${option('masterWeights', false)} does nothing in float32`);
  const averaged = details.subtractsMean ? train?.data : undefined;
  const fresh = net.init({ seed, data: averaged && (averaged.whole ?? (await meanOf(averaged))) });
  const variables = options.weights === undefined ? fresh : await withWeights(fresh, options.weights, options, notes);
  const tensors = Array.from(variables.params.keys(), (name) => ({ name }));
  const keep = selectTensors({ name: netFile, tensors }, option('keep'), options.keep ?? []).map(({ name }) => name);
  const trainer = new Trainer({
    ...variables,
    ...solver.trainerOptions,
    dtype,
    seed,
    masterWeights,
    lossScale: lossScale && (options.dtype ? dtype === 'float16' : solver.trainerOptions.lossScale),
    fakeQuantize: { weights: options.fakeQuantize, keep },
    group,
    gradientDtype: options.gradientDtype,
  });
  const dtypes = [...new Set(details.dtypes.map((own) => own ?? dtype))].sort();
  return {
    net,
    solver,
    solverFile,
    trainer,
    train,
    test,
    dtype: dtypes.join(' and '),
    warnings: [...net.warnings, ...solver.warnings, ...new Set(notes)],
  };
}
