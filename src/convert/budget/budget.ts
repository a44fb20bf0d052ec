/** Chooses each tensor's type for the least measured loss within a size. */
import { option } from '../../core/audience.js';
import { product, sum } from '../../core/numbers.js';
import { byteLengthOf } from '../../formats/format.js';
import { rowBytesOf, SCHEMES } from '../../formats/schemes.js';
import { describeEntry, type StoredTensor } from '../../io/format.js';
import { fileError } from '../../io/messages.js';
import { advancing } from '../../io/progress.js';
import { isModel } from '../../reports/planning/llama.js';
import type { Step } from '../../reports/planning/plan.js';
import { formatBytes, formatCount } from '../../reports/text.js';
import { ValueReader } from '../../reports/values.js';
import { tensor } from '../../tensor/creation.js';
import type { Calibration } from '../calibration/calibration.js';
import { measureSensitivity } from '../calibration/sensitivity.js';
import type { Input } from '../input.js';
import type { Importance } from '../llama/imatrix.js';
import type { ConversionOptions } from '../options.js';
import { allocate, leastBytes, type Choice } from './allocation.js';
import { lossOf, sampleBySensitivity, sampleEvenly, type Sample } from './losses.js';

export interface Planner {
  /** The steps if each tensor that is free to were to take this type, or with none to stay as it is. */
  planFor(type?: string): Step[];
  /** The bytes of the whole output. */
  sizeOf(steps: readonly Step[]): Promise<number>;
  calibration?(): Promise<Calibration>;
  readonly importance?: Importance;
}

interface Option extends Choice {
  readonly step: Step;
  loss: number;
}

const TYPES = [
  ...SCHEMES.filter(({ family, writable }) => family === 'ggml' && writable).map(({ name }) => name),
  'float16',
];
/** Enough to rank the tensors, whose sensitivities differ a hundredfold. */
const MEASURED_BATCHES = 4;

function bytesOf({ stored, target }: Step): number {
  if (!target) return describeEntry(stored).byteLength;
  const { shape } = stored;
  return target.scheme
    ? product(shape.slice(0, -1)) * rowBytesOf(target.scheme, shape.at(-1)!)
    : byteLengthOf(target.format, product(shape));
}

/** The first of each tensor's is what it becomes with no budget. */
function optionsOf({ planFor }: Planner): Option[][] {
  const plans = TYPES.map((type) => planFor(type));
  return planFor().map((usual, at) => {
    const others =
      usual.stored.shape.length < 2 ? [] : plans.map((steps) => steps[at]).filter(({ insteadOf }) => !insteadOf);
    return [usual, ...others.filter((step) => step.target && bytesOf(step) < bytesOf(usual))].map((step) => ({
      step,
      bytes: bytesOf(step),
      loss: 0,
    }));
  });
}

/** Gives the options that have been measured. A tensor that plays no part in a model's measured output stays as it is. */
async function measured(
  file: Input,
  all: readonly Option[][],
  { calibration, importance }: Planner,
  options: ConversionOptions,
): Promise<Option[][]> {
  const waiting = new Map(all.filter(({ length }) => length > 1).map((own) => [own[0].step.stored, own]));
  async function weigh(stored: StoredTensor, sample: Sample): Promise<void> {
    for (const each of waiting.get(stored)?.slice(1) ?? [])
      each.loss = await lossOf(file.name, stored.name, sample, each.step.target!, options.signal);
    waiting.delete(stored);
  }
  if (calibration) {
    const { layered, corpus } = await calibration();
    const batches = corpus.fitted.filter((_, at, { length }) => (at * MEASURED_BATCHES) % length < MEASURED_BATCHES);
    await measureSensitivity(
      layered,
      batches,
      (stored, weight, each) => weigh(stored, sampleBySensitivity(weight, each)),
      options,
    );
  } else {
    const [reader, advance] = [
      new ValueReader(file.name),
      advancing(options, 'survey', sum([...waiting.keys()].map(({ byteLength }) => byteLength))),
    ];
    for (const stored of waiting.keys()) {
      const own = importance?.get(stored.name);
      // In a model, a small matrix counts for as much as a large one.
      const weights = {
        isRelative: isModel(file.metadata),
        importance: own?.length === stored.shape.at(-1) ? tensor(own!) : undefined,
      };
      await weigh(stored, await sampleEvenly(reader, stored, weights, advance));
    }
  }
  return all.map((own) =>
    waiting.has(own[0].step.stored) ? own.slice(0, 1) : own.filter(({ loss }) => loss < Infinity),
  );
}

export async function planWithin(file: Input, options: ConversionOptions, planner: Planner): Promise<Step[]> {
  const { size, bits } = options as { size?: number; bits?: number };
  const values = sum(file.tensors.map(({ shape }) => product(shape)));
  const limit = size ?? Math.floor((bits! * values) / 8);
  /** What is not the tensors' own bytes counts towards a size, but not towards bits. */
  const overheadOf = async (chosen: readonly Option[]): Promise<number> =>
    size === undefined
      ? 0
      : (await planner.sizeOf(chosen.map(({ step }) => step))) - sum(chosen.map(({ bytes }) => bytes));

  async function checkRoom(all: readonly Option[][]): Promise<number> {
    const overhead = await overheadOf(allocate(all, leastBytes(all)));
    const least = leastBytes(all) + overhead;
    if (least <= limit) return overhead;
    const [asked, smallest] =
      size === undefined
        ? [option('bits', bits), `${Math.ceil((800 * least) / values) / 100} bits a value`]
        : [option('size', size), `${formatCount(least)} bytes (${formatBytes(least)})`];
    throw fileError(
      'INVALID_ARGUMENT',
      file.name,
      `${asked} is too little; the smallest types that fit its rows take ${smallest}`,
    );
  }

  // Before the long part, too.
  const unmeasured = optionsOf(planner);
  await checkRoom(unmeasured);
  const all = await measured(file, unmeasured, planner, options);
  // Padding and headers depend a little on the types.
  for (let overhead = await checkRoom(all); ;) {
    const chosen = allocate(all, Math.max(limit - overhead, leastBytes(all)));
    const own = await overheadOf(chosen);
    if (own + sum(chosen.map(({ bytes }) => bytes)) <= limit) return chosen.map(({ step }) => step);
    overhead = Math.max(own, overhead + 1);
  }
}
