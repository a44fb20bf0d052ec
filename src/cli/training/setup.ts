/** From the command's files and flags to a trainer. */
import { readFile, stat } from 'node:fs/promises';
import { show } from '../../core/errors.js';
import { describeData, detailsOf, parseNet, type DataDescription, type Net } from '../../interop/caffe/net.js';
import type { NetBatch } from '../../interop/caffe/node.js';
import { parseSolver, type Solver } from '../../interop/caffe/solver.js';
import { LONGEST_TEXT } from '../../interop/caffe/syntax.js';
import { onDisk } from '../../io/bytes/disk.js';
import { fileError } from '../../io/messages.js';
import type { Group } from '../../nn/group.js';
import { Trainer } from '../../nn/trainer.js';
import { sameShape } from '../../ops/shapes.js';
import { selectTensors } from '../../convert/globs.js';
import { readSamples, type Note, type SampleFile, type Samples } from './data.js';
import { checkAlike, checkLabels, fitted } from './fitting.js';
import { meanOf } from './rows.js';
import { withWeights } from './weights.js';
import type { TrainerOptions } from '../../nn/trainer-options.js';
import type { DataFlags } from './data.js';

export interface Setup {
  readonly net: Net;
  readonly solver: Solver;
  readonly trainer: Trainer<NetBatch>;
  readonly train?: Samples;
  readonly test?: Samples;
  /** All that the nodes compute in. */
  readonly dtype: string;
  readonly warnings: string[];
}

function readPrototxt(path: string): Promise<string> {
  return onDisk('read', path, async () => {
    if ((await stat(path)).size > LONGEST_TEXT)
      throw fileError('TOO_LARGE', path, `is over the limit of ${LONGEST_TEXT} bytes for a prototxt`);
    return readFile(path, 'utf8');
  });
}

async function readData(
  described: DataDescription,
  flags: TrainFlags,
  notes: string[],
): Promise<{ train?: Samples; test?: Samples }> {
  const samplesIn = async (
    path: string | undefined,
    wanted: DataDescription,
    columnOrder?: readonly string[],
  ): Promise<Partial<SampleFile>> => {
    if (path === undefined) return {};
    const note: Note = (text) => notes.push(`${path}: ${text}`);
    const { samples, columnNames } = await readSamples(path, { ...flags, columnOrder }, wanted.hasLabel, note);
    return { samples: await fitted(path, samples, wanted, flags.sampleShape, note), columnNames };
  };
  const { samples: train, columnNames } = await samplesIn(flags.train, described);
  const sampleShape = train?.data.shape.slice(1) ?? described.sampleShape!;
  if (!sameShape(sampleShape, described.sampleShape ?? sampleShape))
    notes.push(
      `${flags.train}: samples have shape ${show(sampleShape)}, where the net states ${show(described.sampleShape)}`,
    );
  const { samples: test } = await samplesIn(flags.test, { ...described, sampleShape }, columnNames);
  if (test) checkAlike(flags.test!, test, sampleShape, train?.label?.shape.slice(1));
  return { train, test };
}

export async function setUp(netPath: string, solverPath: string, flags: TrainFlags, group?: Group): Promise<Setup> {
  const [netText, solverText] = [await readPrototxt(netPath), await readPrototxt(solverPath)];
  const described = describeData(netText, netPath);
  if (flags.train === undefined && !described.invents)
    throw fileError(
      'INVALID_ARGUMENT',
      netPath,
      'reads data, and the source that it names is not opened; give --train FILE, with tensors data and label',
    );
  const notes: string[] = [];
  const { train, test } = await readData(described, flags, notes);
  const [sampleShape, labelShape] = [train?.data, train?.label].map((values) => values?.shape.slice(1));
  const net = parseNet(netText, {
    file: netPath,
    sampleShape,
    labelShape,
    batchSize: flags.batchSize,
    dtype: flags.dtype,
  });
  const details = detailsOf('train', net);
  if (train) checkLabels(flags.train!, train, details);
  if (test) checkLabels(flags.test!, test, details);
  const rows = train?.data.shape[0] ?? net.samplesPerEpoch;
  const stepsPerEpoch = rows && Math.ceil(rows / (net.batchSize.train * (group?.size ?? 1)));
  const solver = parseSolver(solverText, net, { file: solverPath, stepsPerEpoch });
  const seed = flags.seed ?? solver.seed ?? 0;
  const dtype = flags.dtype ?? solver.trainerOptions.dtype ?? 'float32';
  if (!flags.masterWeights && dtype === 'float32') notes.push('--no-master-weights does nothing in float32');
  const averaged = details.subtractsMean ? train?.data : undefined;
  const fresh = net.init({ seed, data: averaged && (averaged.whole ?? (await meanOf(averaged))) });
  const variables = flags.weights === undefined ? fresh : await withWeights(fresh, flags.weights, notes);
  const tensors = Array.from(variables.params.keys(), (name) => ({ name }));
  const keep = selectTensors({ name: netPath, tensors }, '--keep', flags.keep ?? []).map(({ name }) => name);
  const trainer = new Trainer({
    ...variables,
    ...solver.trainerOptions,
    dtype,
    seed,
    masterWeights: flags.masterWeights,
    lossScale: flags.lossScale && (flags.dtype ? dtype === 'float16' : solver.trainerOptions.lossScale),
    fakeQuantize: { weights: flags.fakeQuantize, keep },
    group,
    gradientDtype: flags.gradientDtype,
  });
  const dtypes = [...new Set(details.dtypes.map((own) => own ?? dtype))].sort();
  return {
    net,
    solver,
    trainer,
    train,
    test,
    dtype: dtypes.join(' and '),
    warnings: [...net.warnings, ...solver.warnings, ...new Set(notes)],
  };
}

export interface TrainFlags extends DataFlags, Pick<TrainerOptions<NetBatch>, 'dtype' | 'gradientDtype'> {
  readonly train?: string;
  readonly test?: string;
  readonly weights?: string;
  readonly sampleShape?: readonly number[];
  readonly maxIter?: number;
  readonly batchSize?: number;
  readonly seed?: number;
  readonly out?: string;
  readonly checkpointEvery?: number;
  readonly resume?: boolean;
  readonly force?: boolean;
  readonly json?: boolean;
  readonly masterWeights: boolean;
  readonly lossScale: boolean;
  readonly fakeQuantize?: string;
  readonly keep?: readonly string[];
  readonly mpi?: boolean;
}
