/** What each of several formats would cost a model, by what it then makes of a text. */
import { option } from '../../core/audience.js';
import { sum } from '../../core/numbers.js';
import { outputFor } from '../../io/bytes/sink.js';
import type { Source } from '../../io/bytes/source.js';
import { describeEntry } from '../../io/format.js';
import { fileError } from '../../io/messages.js';
import { advancing } from '../../io/progress.js';
import { inBackground } from '../../io/waiting.js';
import type { OpenModel } from '../../models/opening.js';
import { isModel } from '../../reports/planning/llama.js';
import { collectTargets, type ListedTarget } from '../../reports/planning/target-list.js';
import { targetOf } from '../../reports/planning/target.js';
import { isBest } from '../../reports/survey.js';
import { LayeredModel } from '../calibration/layered.js';
import { withShelf } from '../calibration/shelf.js';
import { withPage } from '../comparison/page-file.js';
import { convertInput } from '../convert.js';
import { asGguf, downloadOptionsOf, type Input } from '../input.js';
import { spelt } from '../options.js';
import { lossIn, type ModelFormatsReport, type Quality } from './judge.js';
import { judgeBy, nameOf, type ModelsOptions } from './models.js';
import { lossPage } from './presenting.js';

/** For finding what each of several formats would cost a model on a text. */
export interface ModelFormatsOptions extends ModelsOptions {
  /** The mixtures and types to try, such as `['q4_k_m', 'nvfp4']`. */
  to?: string | readonly string[];
  /** The path of a page to write, with a plot. */
  html?: string;
  /** Replaces that page if it exists. */
  force?: boolean;
}

const USUAL_MIXTURES = 'q8_0,q6_k,q5_k_m,q4_k_m,iq4_nl,q4_0,q3_k_m,q2_k';
const USUAL_DTYPES = 'int8,q8_0,q5_0,iq4_nl,q4_0,nvfp4,mxfp4';
/** Enough to rank formats, for each of which the model runs again. */
const USUAL_CHUNKS = 8;

async function bytesAsLoaded(open: OpenModel, dtype: string, signal?: AbortSignal): Promise<number> {
  const layered = new LayeredModel(open, signal);
  let bytes = 0;
  for (const block of new Set([undefined, ...layered.blocks]))
    bytes += sum(Object.values(await layered.read(block, dtype)).map(({ byteLength }) => byteLength));
  return bytes;
}

export function compareModelFormats(
  source: Source,
  file: Input,
  options: ModelFormatsOptions,
): Promise<ModelFormatsReport> {
  const { signal, html } = options;
  const measure = (): Promise<ModelFormatsReport> =>
    withShelf(async (shelf) => {
      const isRunnable = isModel((await asGguf(file)).metadata);
      const listed = spelt(
        'compare',
        'to',
        String(options.to ?? (isRunnable ? USUAL_MIXTURES : USUAL_DTYPES)),
        collectTargets,
      );
      const viaGguf = (flags: ListedTarget): boolean => isRunnable && targetOf(flags)!.scheme?.family === 'ggml';
      const odd = listed.find(
        (flags) => !viaGguf(flags) && (flags.label !== flags.to || targetOf(flags)!.name !== flags.to),
      );
      if (odd)
        throw fileError(
          'INVALID_ARGUMENT',
          file.name,
          `cannot be loaded as ${odd.label}; with ${option('text')}, use ${USUAL_DTYPES} and the like`,
        );

      const [{ steps, judge }, open] = await judgeBy(source, options, shelf, USUAL_CHUNKS);
      const advance = advancing(options, 'evaluate', steps * listed.length);
      /** As the GGUF file that `convert` writes, or else as `demitensor/models` loads it. */
      async function costOf({ label, ...flags }: ListedTarget): Promise<[bytes: number, quality: Quality]> {
        if (!viaGguf({ label, ...flags })) {
          const quality = await judge(source, { ...downloadOptionsOf(options), dtype: flags.to }, advance);
          return [await bytesAsLoaded({ ...open, file }, flags.to!, signal), quality];
        }
        const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
        const judged = inBackground(judge(readable, { signal }, advance));
        const { total } = await convertInput(file, outputFor('compare', writable, { replace: false }), {
          ...flags,
          outFormat: 'gguf',
          signal,
        });
        return [total.bytesAfter, await judged];
      }
      const costs: (Quality & { format: string; byteLength: number })[] = [];
      for (const flags of listed) {
        const [byteLength, quality] = await costOf(flags);
        costs.push({ format: flags.label, byteLength, ...quality });
      }
      const byteLength = sum(file.tensors.map((stored) => describeEntry(stored).byteLength));
      const points = costs.map((cost) => ({ byteLength: cost.byteLength, overallError: lossIn(cost) }));
      const formats = costs.map((cost, at) => ({ ...cost, best: isBest(points[at], points, byteLength) }));
      return { file: nameOf(source), html, byteLength, formats };
    });
  return withPage(file, options, measure, lossPage);
}
