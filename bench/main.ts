import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InvalidArgumentError, program } from 'commander';
import { configure, runtimeInfo } from '../dist/index.js';
import { chart } from './chart.js';
import { holdPeersToAvx2, stopChildren } from './child.js';
import { gpuRows } from './gpu/rows.js';
import { measure, type Result, type Row, type Settings } from './measure.js';
import { measurePeaks } from './peak.js';
import { barsOf, conditions, plainEntry, table } from './report.js';
import { ROWS } from './rows.js';

function count(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 up.');
  return Number(text);
}

program
  .name('npm run bench --')
  .argument('[filters...]', "regular expressions, all of which a row's name must match")
  .option('--list', 'print the names of the rows and stop')
  .option('--markdown', 'print a Markdown table at the end, and the rows so far to stderr')
  .option('--targets-only', 'leave out the peers that no target depends on', false)
  .option('--backend <name>', 'our backend; avx2 holds the peers to AVX2 too', 'auto')
  .option('--avx2-column', 'then time the rows again with all contenders held to AVX2')
  .option('--chart <file>', 'draw the results as SVG')
  .option('--threads <count>', 'threads for every contender', count, 2)
  .option('--rounds <count>', "rounds in place of each row's own number", count)
  .option('--software-gpu', 'run the GPU rows, much smaller, on a software adapter too, only to check them')
  .parse();

type Flags = Partial<Record<'list' | 'markdown' | 'softwareGpu' | 'avx2Column', true>> & { chart?: string };
const {
  list,
  markdown,
  softwareGpu,
  avx2Column,
  chart: chartPath,
  ...options
} = program.opts<Omit<Settings, 'folder'> & Flags>();
const wanted = ({ name }: Row): boolean => program.args.every((filter) => new RegExp(filter, 'i').test(name));
const rows = [...ROWS.filter(wanted), ...(await gpuRows(wanted, softwareGpu))];
if (rows.length === 0) program.error('No row matches; --list prints their names.');

const log = markdown ? console.error : console.log;

async function measureAll(chosen: readonly Row[], settings: Settings): Promise<Result[]> {
  holdPeersToAvx2(settings.backend === 'avx2');
  const results: Result[] = [];
  for (const row of chosen) {
    try {
      results.push(await measure(row, settings));
      log(plainEntry(results.at(-1)!));
      stopChildren({ keepPython: true });
    } catch (error) {
      console.error(`${row.name} FAILED: ${(error as Error).message}`);
      process.exitCode = 1;
      stopChildren({ keepPython: false });
    }
    rmSync(settings.folder, { recursive: true });
    mkdirSync(settings.folder);
  }
  stopChildren({ keepPython: false });
  return results;
}

async function withAvx2Column(results: readonly Result[], settings: Settings): Promise<Result[]> {
  log('\nAgain, with AVX2 alone.\n');
  const chosen = results.map(({ row }) => row).filter(({ runsOnAvx2 }) => runsOnAvx2);
  const again = await measureAll(chosen, { ...settings, backend: 'avx2', targetsOnly: true });
  return results.map((result) => ({ ...result, onAvx2: again.find(({ row }) => row === result.row) }));
}

async function run(): Promise<void> {
  // This process only makes inputs, and should start no threads of its own.
  configure({ threads: 1 });
  const settings = { ...options, folder: mkdtempSync(join(tmpdir(), 'demitensor-bench-')) };
  process.once('SIGINT', () => process.exit(130));
  process.once('exit', () => rmSync(settings.folder, { recursive: true, force: true }));

  const hasPeaks =
    markdown && ![options.backend, runtimeInfo().backend].includes('wasm') && rows.some(({ runsOnAvx2 }) => runsOnAvx2);
  const peaks = hasPeaks ? await measurePeaks(settings) : undefined;
  stopChildren({ keepPython: false });
  log('Times are medians in ms, with the first call in brackets. Ratios are of speed: above 1x we are faster.\n');
  let results = await measureAll(rows, settings);
  if (avx2Column) results = await withAvx2Column(results, settings);
  if (markdown && results.length > 0) console.log(table(results, peaks));
  console.log(`\n${conditions(settings, peaks)}`);
  if (chartPath) writeFileSync(chartPath, chart(barsOf(results)));
}

if (list) console.log(rows.map(({ name }) => name).join('\n'));
else await run();
