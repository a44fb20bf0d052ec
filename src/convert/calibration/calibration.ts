/** Opens a conversion's input as a model to run, and gathers the tokens to run it on. */
import { option } from '../../core/audience.js';
import { DemitensorError } from '../../core/errors.js';
import { fileError } from '../../io/messages.js';
import { GGUF } from '../../io/registry.js';
import { fromMetadata, openModel, type OpenModel } from '../../models/opening.js';
import type { Input } from '../input.js';
import type { ConversionOptions } from '../options.js';
import { gatherCorpus, type Corpus } from './corpus.js';
import { LayeredModel } from './layered.js';

export interface Calibration {
  readonly layered: LayeredModel;
  readonly corpus: Corpus;
}

async function openOf(file: Input, { signal }: ConversionOptions): Promise<OpenModel> {
  const refuse = (problem: string): Error => fileError('UNSUPPORTED_MODEL', file.name, problem);
  if (file.format === GGUF.name) return fromMetadata(file);
  if (!file.location)
    throw refuse("it has no architecture or tokenizer; give the model's folder, its name on the hub, or a GGUF model");
  const open = await openModel('convert', file.location, undefined, { signal });
  await open.file.close();
  if (open.architecture.isTransposed)
    throw refuse('its matrices are stored transposed; convert it to GGUF, which turns them');
  return { ...open, file };
}

/**
 * A budget is shared by what each tensor does to the output, so it calibrates unasked where it can. Where it cannot, this gives
 * the reason.
 */
export async function modelToCalibrate(
  file: Input,
  options: ConversionOptions,
): Promise<LayeredModel | string | undefined> {
  const { calibrate, size, bits, imatrix, signal } = options;
  if (!(calibrate ?? ((size ?? bits) !== undefined && imatrix === undefined))) return undefined;
  try {
    const layered = new LayeredModel(await openOf(file, options), signal);
    if (layered.isDecoder || (typeof calibrate === 'object' && calibrate.text !== undefined)) return layered;
    throw fileError(
      'UNSUPPORTED_MODEL',
      file.name,
      `an encoder writes no text of its own, so give ${option('calibrate')} one`,
    );
  } catch (error) {
    if (!(error instanceof DemitensorError) || !['UNSUPPORTED_MODEL', 'INVALID_FILE'].includes(error.code)) throw error;
    if (!calibrate) return error.message;
    throw new DemitensorError(error.code, `the model cannot be calibrated: ${error.message}`, { cause: error });
  }
}

/** The tokens are gathered when they are first wanted, so that whatever can fail quickly does so first. */
export function calibrationOf(layered: LayeredModel, options: ConversionOptions): () => Promise<Calibration> {
  let corpus: Promise<Corpus> | undefined;
  const asked = typeof options.calibrate === 'object' ? options.calibrate : {};
  return async () => ({ layered, corpus: await (corpus ??= gatherCorpus(layered, asked, options)) });
}
