/** The tokens that a model is calibrated on: the user's text, and a language model's own. */
import { advise } from '../../core/audience.js';
import { DemitensorError } from '../../core/errors.js';
import { clamp, times } from '../../core/numbers.js';
import { paced } from '../../core/pacing.js';
import type { TaskOptions } from '../../io/progress.js';
import { longestText } from '../../models/architectures/encoder.js';
import type { Batch, LayeredModel } from './layered.js';
import { FEWEST_TOKENS, type CalibrationOptions } from './options.js';
import { sampleText } from './sampling.js';

export interface Corpus {
  /** Those of the text and of the samples take turns. */
  readonly fitted: readonly Batch[];
  /** Nothing is fitted to these. They judge what was. */
  readonly heldOut: readonly Batch[];
  readonly textTokens: number;
  readonly sampledTokens: number;
}

const USUAL_TOKENS = 16_384;
const BATCH_TOKENS = 512;
const SAMPLE_LENGTH = 128;
/** Beside a text, which may be narrow, a model writes half as much, but no less than this. */
const FEWEST_SAMPLED = 8192;
/** An encoder meets short queries and long passages. */
const PASSAGE_LENGTHS = [128, 32];
const HELD_OUT_EVERY = 8;

/** The ids of a text, or of so many pieces of `BATCH_TOKENS` from all over a longer one. */
async function idsOf({ open: { tokenizer }, signal }: LayeredModel, text: string, pieces: number): Promise<number[]> {
  const ids: number[] = [];
  const count = clamp(Math.floor(text.length / BATCH_TOKENS), 1, pieces);
  // A piece starts at a word, where there is one near.
  const startOf = (piece: number): number => {
    const place = Math.floor((text.length * piece) / count);
    return piece === 0 ? 0 : place + Math.max(text.slice(place, place + 32).search(/\s/), 0);
  };
  for (let piece = 0; piece < count; piece++) {
    // What earlier pieces lacked is made up for.
    const wanted = Math.ceil(((piece + 1) * pieces) / count) * BATCH_TOKENS - ids.length;
    const tokens = await paced(signal, () => tokenizer.split(text.slice(startOf(piece), startOf(piece + 1)), wanted));
    for (const id of tokenizer.idsOf(tokens.slice(0, wanted))) ids.push(id);
  }
  return ids;
}

function batchesOf({ open: { tokenizer, model }, isDecoder }: LayeredModel, ids: readonly number[]): Batch[] {
  const marks = tokenizer.frame([]).ids;
  const [before, after] = [marks.slice(0, 1), isDecoder ? [] : marks.slice(1)];
  return times(Math.floor(ids.length / BATCH_TOKENS), (batch) => {
    const length = Math.min(
      isDecoder ? BATCH_TOKENS : PASSAGE_LENGTHS[batch % PASSAGE_LENGTHS.length],
      longestText(model),
    );
    return times(Math.floor(BATCH_TOKENS / length), (row) => {
      const start = batch * BATCH_TOKENS + row * length;
      return [...before, ...ids.slice(start, start + length - before.length - after.length), ...after];
    });
  });
}

async function textBatches(layered: LayeredModel, text: string, tokens: number): Promise<Batch[]> {
  const ids = await idsOf(layered, text, Math.floor(tokens / BATCH_TOKENS));
  if (ids.length >= FEWEST_TOKENS) return batchesOf(layered, ids);
  const hint = advise({ program: '; give the text itself, not the name of a file', command: '' });
  throw new DemitensorError(
    'INVALID_ARGUMENT',
    `convert: the calibration text has ${ids.length} tokens, and needs at least ${FEWEST_TOKENS}${hint}`,
  );
}

async function sampledBatches(layered: LayeredModel, tokens: number, options: TaskOptions): Promise<Batch[]> {
  const length = Math.min(SAMPLE_LENGTH, layered.open.model.positions);
  const [batches, each] = [Math.floor(tokens / BATCH_TOKENS), Math.floor(BATCH_TOKENS / length)];
  const sequences = await sampleText(layered, batches * each, length, options);
  return times(batches, (batch) => sequences.slice(batch * each, (batch + 1) * each));
}

export async function gatherCorpus(
  layered: LayeredModel,
  { text, tokens = USUAL_TOKENS }: CalibrationOptions,
  options: TaskOptions,
): Promise<Corpus> {
  const given = text === undefined ? [] : await textBatches(layered, text, tokens);
  const wanted =
    text === undefined ? tokens : Math.min(Math.max((given.length * BATCH_TOKENS) / 2, FEWEST_SAMPLED), tokens);
  const sampled = layered.isDecoder ? await sampledBatches(layered, wanted, options) : [];
  // Samples are another kind of text than the user's, so they show whether a fit to that holds elsewhere.
  const judges = sampled.length > 0 ? sampled : given;
  const heldOut = judges.filter((_, at) => at % HELD_OUT_EVERY === 1);
  const placed = [given, sampled].flatMap((all) => all.map((batch, at) => ({ batch, place: (at + 0.5) / all.length })));
  const fitted = placed
    .sort((a, b) => a.place - b.place)
    .map(({ batch }) => batch)
    .filter((batch) => !heldOut.includes(batch));
  const countOf = (batches: readonly Batch[]): number => batches.flat(2).length;
  return { fitted, heldOut, textTokens: countOf(given), sampledTokens: countOf(sampled) };
}
