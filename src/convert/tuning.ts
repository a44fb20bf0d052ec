/** Conversions that measure before they write: to share a budget, to calibrate, or both. */
import { option } from '../core/audience.js';
import { outputFor } from '../io/bytes/sink.js';
import { fileError } from '../io/messages.js';
import { GGUF } from '../io/registry.js';
import type { Step } from '../reports/planning/plan.js';
import { planWithin } from './budget/budget.js';
import { calibrate } from './calibration/calibrating.js';
import { calibrationOf, modelToCalibrate, type Calibration } from './calibration/calibration.js';
import { withShelf } from './calibration/shelf.js';
import type { Conversion } from './conversion.js';
import { checkWritable } from './destination.js';
import { writeImatrix } from './llama/imatrix.js';
import { hasBudget } from './options.js';
import { isPartOf } from './replacing.js';
import type { ConversionReport } from './report.js';

async function checkOutputs({ whole, output, place, options }: Conversion): Promise<void> {
  const { saveImatrix } = options;
  await checkWritable(output, options);
  if (hasBudget(options) && ![GGUF.name, 'safetensors'].includes(place.format))
    throw fileError(
      'INVALID_ARGUMENT',
      output.name,
      `a budget is shared among ggml's types, which ${place.format} cannot hold; write GGUF`,
    );
  if (saveImatrix === undefined) return;
  if (place.format !== GGUF.name)
    throw fileError(
      'INVALID_ARGUMENT',
      output.name,
      `${option('saveImatrix')} names tensors as llama.cpp does, so the output must be GGUF`,
    );
  if ((await isPartOf(whole, saveImatrix)) || (await isPartOf({ name: output.name, shards: [] }, saveImatrix)))
    throw fileError(
      'FILE_EXISTS',
      saveImatrix,
      `is the input or the output; give ${option('saveImatrix')} another name`,
    );
  await checkWritable(outputFor('convert', saveImatrix, { replace: false }), { force: options.force });
}

function writeCalibrated(
  conversion: Conversion,
  steps: readonly Step[],
  { layered, corpus }: Calibration,
): Promise<ConversionReport> {
  const { options } = conversion;
  const targets = new Map(steps.flatMap(({ stored, target }) => (target?.scheme ? [[stored, target] as const] : [])));
  return withShelf(async (shelf) => {
    const { rounded, importance } = await calibrate(layered, corpus, targets, shelf, options);
    const { textTokens, sampledTokens, fitted, heldOut } = corpus;
    if (options.saveImatrix !== undefined) {
      // llama-quantize crashes on a file that names none.
      const datasets = [textTokens > 0 ? 'text' : 'samples'];
      const measured = { importance, tokens: fitted.flat(2).length, chunkSize: fitted[0].flat().length, datasets };
      await writeImatrix(options.saveImatrix, measured, options);
    }
    const report = await conversion.write(steps, rounded);
    const tensors = report.tensors.map((each, at) =>
      rounded.has(steps[at].stored) ? { ...each, method: rounded.get(steps[at].stored)!.method } : each,
    );
    return { ...report, tensors, calibration: { textTokens, sampledTokens, heldOutTokens: heldOut.flat(2).length } };
  });
}

export async function writeTuned(conversion: Conversion): Promise<ConversionReport> {
  const { whole, file, options, imatrix } = conversion;
  await checkOutputs(conversion);
  const model = await modelToCalibrate(whole, options);
  const calibration = typeof model === 'object' ? calibrationOf(model, options) : undefined;
  const steps = hasBudget(options)
    ? await planWithin(file, options, {
        planFor: (to) => conversion.plan(to === undefined ? {} : { to, pure: true }),
        sizeOf: (each) => conversion.sizeOf(each),
        calibration,
        importance: imatrix?.importance,
      })
    : conversion.plan();
  if (calibration) return writeCalibrated(conversion, steps, await calibration());
  const report = await conversion.write(steps);
  const why = model === undefined ? '' : `, since the model cannot be run (${model})`;
  return { ...report, notes: [...report.notes, `the types were chosen by the error in the weights${why}`] };
}
