/**
 * `node scripts/kernel-diff.js [COMMIT]` lists the generated kernels that differ between a commit, by default HEAD, and the
 * working tree. A refactoring that alters none cannot have changed any kernel's speed or results.
 */
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from './setup.js';

const BACKENDS = ['auto', 'wasm'];

/** The kernels that the sample of work generates from the sources in `root`, by backend and name. */
function kernelsOf(root, folder) {
  return new Map(
    BACKENDS.flatMap((backend) => {
      const dump = join(folder, backend);
      execFileSync(process.execPath, ['--import', 'tsx', join(ROOT, 'scripts', 'kernel-sample.ts'), root], {
        cwd: ROOT,
        stdio: 'inherit',
        env: { ...process.env, DEMITENSOR_DUMP: dump, DEMITENSOR_BACKEND: backend, DEMITENSOR_THREADS: '1' },
      });
      return readdirSync(dump).map((file) => [
        `${backend} ${file.replace(/^\d+-/, '')}`,
        readFileSync(join(dump, file)),
      ]);
    }),
  );
}

const [commit = 'HEAD'] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), 'kernel-diff-'));
try {
  const old = join(folder, 'tree');
  mkdirSync(old);
  const input = execFileSync('git', ['archive', commit, 'src', 'package.json'], { cwd: ROOT, maxBuffer: Infinity });
  execFileSync('tar', ['-x', '-C', old], { input });
  symlinkSync(join(ROOT, 'node_modules'), join(old, 'node_modules'), 'junction');
  const [before, after] = [kernelsOf(old, join(folder, 'before')), kernelsOf(ROOT, join(folder, 'after'))];
  const names = [...new Set([...before.keys(), ...after.keys()])].sort();
  const changed = names.filter((name) => !(before.has(name) && after.get(name)?.equals(before.get(name))));
  const size = (code) => (code ? `${code.length} bytes` : 'absent');
  for (const name of changed) console.log(`${name}: ${size(before.get(name))}, now ${size(after.get(name))}`);
  console.log(`${changed.length} of ${names.length} kernels differ from those of ${commit}.`);
} finally {
  rmSync(folder, { recursive: true });
}
