import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { markdownTable } from 'markdown-table';
import { versions } from './child.js';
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

function cellsOf(result: Result, peaks?: Peaks): Record<string, string> {
  const { row, ours, peers, rate, demand, onAvx2 } = result;
  return {
    Work: row.name,
    'ms (first call)': describe({ ...ours, name: '' }).trim(),
    Rate: rate ?? '',
    'Of peak': demand && peaks ? shareOfPeak(demand, peaks, ours.ms) : '',
    Speed: speeds(result),
    Target: row.targets.map(({ text }) => text).join('; '),
    Met: row.targets.every((target) => target.meets(ours, judgeOf(result, target))) ? 'yes' : 'NO',
    'AVX2 alone': onAvx2 ? `${figure(onAvx2.ours.ms)} ms, ${speeds(onAvx2)}` : '',
    'Against the fastest': versus(ours, peers[0]),
    'Peers: ms (first call)': peers.map(describe).join('; '),
  };
}

export function plainEntry(result: Result): string {
  const { Work, 'ms (first call)': ms, Rate, Speed, Target, Met, 'Against the fastest': fastest } = cellsOf(result);
  const verdict = `${Speed}, target ${Target}: ${Met === 'yes' ? 'met' : 'MISSED'}`;
  return [
    `${Work.padEnd(48)} ${verdict}${Speed.includes(fastest) ? '' : `; ${fastest}, the fastest`}`,
    `    demitensor ${ms}${Rate && `, ${Rate}`}; ${result.peers.map(describe).join('; ')}`,
  ].join('\n');
}

export function table(results: readonly Result[], peaks?: Peaks): string {
  const rows = results.map((result) => cellsOf(result, peaks));
  const columns = Object.keys(rows[0]).filter((column) => rows.some((row) => row[column]));
  const cells = rows.map((row) => columns.map((column) => row[column]));
  return markdownTable([columns, ...cells], { alignDelimiters: false });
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
