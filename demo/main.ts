import { mkdir } from 'node:fs/promises';
import { dirname, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import Table from 'cli-table3';
import { program } from 'commander';
import { DemitensorError, runtimeInfo, type Tensor } from 'demitensor';
import { measureRecall } from 'demitensor/convert';
import { save } from 'demitensor/io';
import { digits, largestMatrix, UnusableData, type Data } from './data.js';
import { narrowed, relativeError, type Weight } from './measures.js';
import { trainClassifier } from './training.js';

const MODEL = fileURLToPath(new URL('../.cache/digits.safetensors', import.meta.url));

const percent = (fraction: number): string => `${Number((100 * fraction).toPrecision(3))}%`;
const count = (value: number): string => value.toLocaleString('en');

function printTable(head: string[], rows: readonly string[][]): void {
  const table = new Table({
    head,
    colAligns: head.map((_, at) => (at > 0 ? 'right' : 'left')),
    style: { head: [], border: [], compact: true },
  });
  table.push(...rows);
  console.log(table.toString());
}

function introduce({ title, rows }: Data): void {
  const { backend, features, threads, whyNotNative } = runtimeInfo();
  console.log(`Data: ${title}: ${rows.shape.join(' x ')}`);
  console.log(
    `Backend: ${[backend, ...features].join(' + ')}, threads: ${threads}${whyNotNative ? ` (${whyNotNative})` : ''}`,
  );
}

async function reportSearch(rows: Tensor): Promise<void> {
  console.log('\nAs embeddings. Recall is the share of the 10 nearest images that a search still finds.');
  const { formats, recommended } = await measureRecall(rows, { to: 'f16,bf16,int8,rq4,q4_0,rq2,rq1' });
  printTable(
    ['format', 'bytes', 'recall', 'queries/s'],
    formats.map(({ format, byteLength, recall, queriesPerSecond }) => [
      format,
      count(byteLength),
      percent(recall),
      count(Number(queriesPerSecond.toPrecision(2))),
    ]),
  );
  for (const { recall, format } of recommended) console.log(`The smallest that finds ${percent(recall)}: ${format}`);
}

function reportWeights(matrices: readonly Tensor[], accuracyOf?: (weights: Weight[]) => number): void {
  printTable(
    ['format', 'bytes', 'error', ...(accuracyOf ? ['accuracy'] : [])],
    Array.from(narrowed(matrices), (weights) => [
      weights[0].dtype,
      count(weights.reduce((bytes, { byteLength }) => bytes + byteLength, 0)),
      percent(relativeError(matrices, weights)),
      ...(accuracyOf ? [percent(accuracyOf(weights))] : []),
    ]),
  );
  console.log('The error is the root mean square, relative to the weights.');
}

async function reportTraining(rows: Tensor, labels: readonly number[], here: string): Promise<void> {
  const start = performance.now();
  const { weights, matrices, steps, heldOut, accuracyOf } = trainClassifier(rows, labels);
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  console.log(
    `\nTrained a classifier in bfloat16, ${steps} steps in ${seconds} s. Its weights in each format, on ${heldOut} images that it had not seen:`,
  );
  reportWeights(matrices, accuracyOf);
  await mkdir(dirname(MODEL), { recursive: true });
  await save(MODEL, weights);
  console.log(`Saved its weights. To look at them: npx demitensor inspect ${relative(here, MODEL)} --stats`);
}

program
  .name('npm start --')
  .description('Searches real data in each format, trains on it, and narrows the trained weights.')
  .argument('[file]', "a safetensors file, an index of shards or a model's folder (default: handwritten digits)")
  .parse();

try {
  const [path] = program.args;
  // npm runs scripts in the package's folder, and notes where the user was.
  const here = process.env.INIT_CWD ?? '';
  const data = path === undefined ? digits() : await largestMatrix(resolve(here, path));
  introduce(data);
  if (data.labels) {
    await reportSearch(data.rows);
    await reportTraining(data.rows, data.labels, here);
  } else reportWeights([data.rows]);
  console.log('\nNow shrink a real model, which downloads 270 MB:');
  console.log('  npx demitensor convert HuggingFaceTB/SmolLM2-135M-Instruct smol.gguf --to q4_k_m');
} catch (error) {
  if (!(error instanceof DemitensorError || error instanceof UnusableData)) throw error;
  program.error(error.message);
}
