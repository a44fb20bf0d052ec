import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import type { Bar } from './chart.js';
import { versions } from './child.js';
import { limitOf } from './limits.js';
import { judgeOf, type Result, type Settings, type Timing } from './measure.js';
import { describePeaks, shareOfPeak, type Peaks } from './peak.js';

const figure = (value: number): string => `${Number(value.toPrecision(3))}`;

function describe({ name, ms, firstMs, peakBytes, recall, rowBytes, divergences, fileBytes }: Timing): string {
  const first = firstMs === undefined ? '' : ` (${figure(firstMs)})`;
  const accuracy = recall === undefined ? '' : `, recall ${recall.toFixed(3)} in ${rowBytes} bytes`;
  const loss = divergences ? `, KL ${divergences.map(figure).join(' and ')} in ${figure(fileBytes! / 1e6)} MB` : '';
  return `${name} ${figure(ms)}${first}${peakBytes ? `, ${Math.round(peakBytes / 1e6)} MB` : ''}${accuracy}${loss}`;
}

function versus(ours: Timing, peer: Timing): string {
  const ratios = ours.divergences?.map((each, at) => each / peer.divergences![at]);
  return `${(peer.ms / ours.ms).toFixed(2)}x ${peer.name}${ratios ? `, at ${Math.max(...ratios).toFixed(2)}x its KL` : ''}`;
}

const speeds = (result: Result): string =>
  [...new Set(result.row.targets.map((target) => versus(result.ours, judgeOf(result, target))))].join('; ');

/** Some rows also time demitensor another way, which counts only where there is no other peer. */
const fastestPeer = ({ peers }: Result): Timing => peers.find(({ name }) => !name.startsWith('demitensor')) ?? peers[0];

const againstFastest = (result: Result): string => versus(result.ours, fastestPeer(result));

export const barsOf = (results: readonly Result[]): Bar[] =>
  results
    .filter(({ row }) => row.targets[0].speed)
    .map((result) => ({ name: result.row.name, speed: fastestPeer(result).ms / result.ours.ms }));

/** For developers, with the targets. */
export function plainEntry(result: Result): string {
  const { row, ours, peers, rate } = result;
  const [speed, fastest] = [speeds(result), againstFastest(result)];
  const isMet = row.targets.every((target) => target.meets(ours, judgeOf(result, target)));
  const verdict = `${speed}, target ${row.targets.map(({ text }) => text).join('; ')}: ${isMet ? 'met' : 'MISSED'}`;
  return [
    `${row.name.padEnd(48)} ${verdict}${speed.includes(fastest) ? '' : `; ${fastest}, the fastest`}`,
    `    ${describe({ ...ours, name: 'demitensor' })}${rate ? `, ${rate}` : ''}; ${peers.map(describe).join('; ')}`,
    ...(isMet || !limitOf(row.name) ? [] : [`    The limit: ${limitOf(row.name)}`]),
  ].join('\n');
}

function cellsOf(result: Result, peaks?: Peaks): Record<string, string> {
  const { row, ours, peers, rate, demand, onAvx2 } = result;
  return {
    Work: row.name,
    'ms (first call)': describe({ ...ours, name: '' }).trim(),
    Rate: rate ?? '',
    'Of peak': demand && peaks ? shareOfPeak(demand, peaks, ours.ms) : '',
    'Against the fastest': againstFastest(result),
    'AVX2 alone': onAvx2 ? `${figure(onAvx2.ours.ms)} ms, ${againstFastest(onAvx2)}` : '',
    'Peers: ms (first call)': peers.map(describe).join('; '),
  };
}

/** For users, in Markdown. */
export function table(results: readonly Result[], peaks?: Peaks): string {
  const rows = results.map((result) => cellsOf(result, peaks));
  const columns = Object.keys(rows[0]).filter((column) => rows.some((row) => row[column]));
  const lines = [columns, columns.map(() => '-'), ...rows.map((row) => columns.map((column) => row[column]))];
  return lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function amx(): string {
  if (!existsSync('/proc/cpuinfo')) return 'AMX unknown';
  return /\bamx_tile\b/.test(readFileSync('/proc/cpuinfo', 'utf8')) ? 'with AMX, which PyTorch uses' : 'no AMX';
}

export function conditions({ threads }: Settings, peaks?: Peaks): string {
  return [
    `- CPU: ${cpus()[0].model}, ${availableParallelism()} cores, ${amx()}; ${process.platform} ${process.arch}`,
    `- Threads: ${threads} (unless a row's name says otherwise)`,
    ...(peaks ? [`- Peaks: ${describePeaks(peaks)}`] : []),
    `- Versions: ${[`Node ${process.versions.node}`, ...versions].join('; ')}`,
  ].join('\n');
}
