import { cpus, release } from 'node:os';
import { diagnose } from '../tensor/diagnosis.js';
import { printJson, printLines } from './output.js';

/** It names no path, host or user, so that it can be pasted into a bug report as it is. */
export async function doctor(version: string, { json }: { json?: boolean }): Promise<void> {
  const { platform, arch, versions } = process;
  const engine = (['bun', 'deno', 'node'] as const).find((name) => versions[name])!;
  const machine = {
    demitensor: version,
    engine: `${engine} ${versions[engine]}`,
    system: `${platform} ${release()} ${arch}`,
    processor: cpus()[0]?.model.trim() ?? 'unknown',
  };
  const { runtime, checks, speeds } = await diagnose();
  if (checks.some(({ failure }) => failure)) process.exitCode = 1;
  if (json) return printJson({ ...machine, runtime, checks, speeds });
  const withReason = (text: string, why?: string): string => (why ? `${text} (${why})` : text);
  const rows = [
    ...Object.entries(machine),
    ['backend', withReason([runtime.backend, ...runtime.features].join(' + '), runtime.whyNotNative)],
    ['threads in use', withReason(String(runtime.threads), runtime.whyFewerThreads)],
    ...checks.map(({ name, failure }) => [`test of ${name}`, failure ? `FAILED: ${failure}` : 'passed']),
    ...speeds.map(({ name, rate, unit }) => [name, `${Number(rate.toPrecision(3))} ${unit}`]),
  ];
  const width = Math.max(...rows.map(([name]) => name.length));
  printLines(rows.map(([name, text]) => `${name.padEnd(width)}  ${text}`));
}
