import { checkPlaces, embedFile, type EmbedFileOptions } from '../../models/embed-file.js';
import { loadEmbedder } from '../../models/embedder.js';
import type { EmbedderOptions } from '../../models/embedding.js';
import { sourceOf, STANDARD } from '../input.js';
import { interruptible } from '../interrupts.js';
import { noteLines, printJson, printLines, standardOutput } from '../output.js';
import { withProgress } from '../progress.js';
import { loading, type ModelFlags } from './loading.js';

export interface EmbedFlags
  extends ModelFlags, EmbedFileOptions, Pick<EmbedderOptions, 'dimensions' | 'pooling' | 'normalize' | 'maxTokens'> {
  readonly prefix?: string;
  readonly json?: boolean;
}

export async function embed(model: string, input: string, output: string, flags: EmbedFlags): Promise<void> {
  const { prefix, dimensions, pooling, normalize, maxTokens, json, ...others } = flags;
  const { dtype, activations, adapter, revision, offline, ...options } = others;
  const [source, destination] = [sourceOf(input), output === STANDARD ? standardOutput() : output];
  await checkPlaces(source, destination, options);
  const [prefixes, kind] = prefix === undefined ? [undefined, flags.kind] : [{ document: prefix }, 'document'];
  const embedder = await loading({ dtype, activations, adapter, revision, offline }, (own) =>
    loadEmbedder(model, { ...own, prefixes, dimensions, pooling, normalize, maxTokens }),
  );
  const report = await interruptible((signal) =>
    withProgress(
      'Embedding',
      undefined,
      (advance) => {
        let shown = 0;
        const onProgress: EmbedFileOptions['onProgress'] = ({ done, total }) => advance(-shown + (shown = done), total);
        return embedFile(embedder, source, destination, { ...options, kind, signal, onProgress });
      },
      String,
    ),
  );
  const stream = output === STANDARD ? process.stderr : process.stdout;
  if (json) return printJson(report, stream);
  const { texts, truncated, hasIds } = report;
  const cut = `${truncated} of the texts had over ${embedder.maxTokens} tokens, and only so many were read; --no-truncate refuses such texts`;
  const summary = `Wrote ${texts} vector${texts === 1 ? '' : 's'} of ${report.dimensions} values${hasIds ? ', with ids' : ''}.`;
  printLines([summary, ...noteLines(truncated > 0 ? [cut] : [])], stream);
}
