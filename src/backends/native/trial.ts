/** Where a fault in native code, or a system that forbids it, could kill the process, a child process tries it first. */
import { nodeProcess, ownFile } from '../../core/host.js';
import type { DiskCache } from './disk-cache.js';

const MOST_MS = 60_000;

/** Throws the reason why native code should not run. A pass is remembered for this build, program and system. */
export function checkInChild(cache: DiskCache | undefined): void {
  const { execPath, versions, env, getBuiltinModule } = nodeProcess!;
  // Running such a program again would start the application.
  if (versions.electron || getBuiltinModule('node:sea')?.isSea())
    throw new Error(
      "native code has not been tested in Electron or a packaged program on this system; ask for backend: 'native' to use it",
    );
  const [{ join, dirname }, { fileURLToPath }] = [getBuiltinModule('node:path'), getBuiltinModule('node:url')];
  const file = ownFile();
  // This code is in the folder of shared chunks.
  const script = join(dirname(file.startsWith('file:') ? fileURLToPath(file) : file), '..', 'cli', 'native-trial.js');
  if (!getBuiltinModule('node:fs').existsSync(script))
    throw new Error(
      "the self-test that native code needs on this system is not in this bundle; ask for backend: 'native' to go without it",
    );
  const trial = (): { bytes: Uint8Array; entry: number } => {
    const options = { env: { ...env, NODE_OPTIONS: '' }, timeout: MOST_MS, encoding: 'utf8' } as const;
    const { status, signal, error, stdout } = getBuiltinModule('node:child_process').spawnSync(
      execPath,
      [script],
      options,
    );
    if (status === 0 && stdout === 'passed') return { bytes: new Uint8Array(), entry: 0 };
    throw new Error(
      `native code failed its self-test in a child process: ${error?.message ?? signal ?? (stdout || `status ${status}`)}`,
    );
  };
  if (cache) cache.get(JSON.stringify(['trial', execPath, versions, getBuiltinModule('node:os').release()]), trial);
  else trial();
}
