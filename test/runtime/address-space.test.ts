import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { it } from 'node:test';
import { ROOT } from '../../scripts/setup.js';

// The system is asked, since a broken backend would only be passed over.
const isNative = process.platform === 'linux' && /\bavx2\b/.test(readFileSync('/proc/cpuinfo', 'utf8'));
const SCRIPT = `import { ones, runtimeInfo } from 'demitensor';
console.log(ones([300, 300]).matmul(ones([300, 300])).sum().item(), runtimeInfo().backend);`;

it('runs native code in 4 GB of address space', { skip: !isNative && 'native code does not run here' }, () => {
  const args = ['-c', 'ulimit -v 4000000; exec "$@"', 'sh', process.execPath, '--input-type=module', '-e', SCRIPT];
  assert.match(execFileSync('sh', args, { cwd: ROOT, encoding: 'utf8' }), /^27000000 (avx2|avx512|neon)\n$/);
});
