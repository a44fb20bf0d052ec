import { stat } from 'node:fs/promises';
import { formatToWrite } from '../../io/choosing.js';
import { fileError } from '../../io/messages.js';
import { namesOf, WRITER_OPTIONS, type WriterOptions } from '../../io/options.js';
import { embedFile, type EmbedFileOptions } from '../../models/embed-file.js';
import { loadEmbedder } from '../../models/embedder.js';
import type { EmbedderOptions } from '../../models/embedding.js';
import { sourceOf, STANDARD } from '../input.js';
import { interruptible } from '../interrupts.js';
import { noteLines, printJson, printLines, standardOutput } from '../output.js';
import { withProgress } from '../progress.js';
import { loading, type ModelFlags } from './loading.js';

export interface EmbedFlags
  extends
    ModelFlags,
    Omit<WriterOptions, 'format'>,
    Pick<EmbedderOptions, 'dimensions' | 'pooling' | 'normalize' | 'maxTokens'>,
    Pick<EmbedFileOptions, 'kind' | 'truncate' | 'format' | 'field' | 'id' | 'header' | 'dropIds'> {
  readonly prefix?: string;
  readonly outFormat?: WriterOptions['format'];
  readonly force?: boolean;
  readonly json?: boolean;
}

/** Before the model is loaded, which can take long. */
async function checkPaths(input: string, output: string, { force, outFormat, vespaField }: EmbedFlags): Promise<void> {
  formatToWrite('embed', output, { format: outFormat, vespaField });
  const [read, written] = await Promise.all([input, output].map((path) => stat(path).catch(() => undefined)));
  if (output === STANDARD || !written?.isFile()) return;
  if (read?.ino === written.ino && read.dev === written.dev)
    throw fileError('FILE_EXISTS', output, 'is the input, whose texts would be lost; choose another name');
  if (!force) throw fileError('FILE_EXISTS', output, 'exists already; --force replaces it');
}

export async function embed(model: string, input: string, output: string, flags: EmbedFlags): Promise<void> {
  const { prefix, dimensions, pooling, normalize, maxTokens, truncate, format, field, id, header, dropIds } = flags;
  await checkPaths(input, output, flags);
  const [prefixes, kind] = prefix === undefined ? [undefined, flags.kind] : [{ document: prefix }, 'document'];
  const embedder = await loading(flags, (options) =>
    loadEmbedder(model, { ...options, prefixes, dimensions, pooling, normalize, maxTokens }),
  );
  const writing = {
    ...Object.fromEntries(namesOf(WRITER_OPTIONS).map((name) => [name, flags[name]])),
    format: flags.outFormat,
  };
  const options = {
    kind,
    truncate,
    format,
    field,
    id,
    header,
    dropIds,
    output: writing,
    replace: flags.force ?? false,
  };
  const report = await interruptible((signal) =>
    withProgress(
      'Embedding',
      undefined,
      (advance) => {
        let shown = 0;
        const onProgress: EmbedFileOptions['onProgress'] = ({ done, total }) => advance(-shown + (shown = done), total);
        return embedFile(embedder, sourceOf(input), output === STANDARD ? standardOutput() : output, {
          ...options,
          signal,
          onProgress,
        });
      },
      String,
    ),
  );
  const stream = output === STANDARD ? process.stderr : process.stdout;
  if (flags.json) return printJson(report, stream);
  const { texts, truncated, hasIds } = report;
  const cut = `${truncated} of the texts had over ${embedder.maxTokens} tokens, and only so many were read; --no-truncate refuses such texts`;
  const summary = `Wrote ${texts} vector${texts === 1 ? '' : 's'} of ${report.dimensions} values${hasIds ? ', with ids' : ''}.`;
  printLines([summary, ...noteLines(truncated > 0 ? [cut] : [])], stream);
}
