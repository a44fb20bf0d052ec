import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { markdownTable } from 'markdown-table';
import { versions } from './child.js';
import type { Result, Settings, Timing } from './measure.js';

const figure = (value: number): string => `${Number(value.toPrecision(3))}`;

function describe({ name, ms, firstMs, peakBytes }: Timing): string {
  const first = firstMs === undefined ? '' : ` (${figure(firstMs)})`;
  return `${name} ${figure(ms)}${first}${peakBytes ? `, ${Math.round(peakBytes / 1e6)} MB` : ''}`;
}

function cellsOf({ row, ours, peers, rate }: Result): Record<string, string> {
  const judges = row.targets.map(({ against }) => peers.find(({ name }) => against.includes(name))!);
  const versus = (peer: Timing): string => `${(peer.ms / ours.ms).toFixed(2)}x ${peer.name}`;
  return {
    Work: row.name,
    'ms (first call)': describe({ ...ours, name: '' }).trim(),
    Rate: rate ?? '',
    Speed: judges.map(versus).join('; '),
    Target: row.targets.map(({ text }) => text).join('; '),
    Met: row.targets.every(({ meets }, position) => meets(ours, judges[position])) ? 'yes' : 'NO',
    'Against the fastest': versus(peers[0]),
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

export function table(results: readonly Result[]): string {
  const rows = results.map(cellsOf);
  return markdownTable([Object.keys(rows[0]), ...rows.map(Object.values)], { alignDelimiters: false });
}

function amx(): string {
  if (!existsSync('/proc/cpuinfo')) return 'AMX unknown';
  return /\bamx_tile\b/.test(readFileSync('/proc/cpuinfo', 'utf8')) ? 'with AMX, which PyTorch uses' : 'no AMX';
}

export function conditions({ threads }: Settings): string {
  return [
    `- CPU: ${cpus()[0].model}, ${availableParallelism()} cores, ${amx()}; ${process.platform} ${process.arch}`,
    `- Threads: ${threads} (unless a row's name says otherwise)`,
    `- Versions: ${[`Node ${process.versions.node}`, ...versions].join('; ')}`,
  ].join('\n');
}
