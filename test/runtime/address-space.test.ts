import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { it } from 'node:test';
import { ROOT } from '../../scripts/setup.js';
import { runtimeInfo } from '../../src/index.js';

const { backend } = runtimeInfo();
const SCRIPT = `import { ones, runtimeInfo } from 'demitensor';
console.log(ones([300, 300]).matmul(ones([300, 300])).sum().item(), runtimeInfo().backend);`;

it('runs native code in 4 GB of address space', { skip: backend === 'wasm' && 'native code does not run here' }, () => {
  const args = ['-c', 'ulimit -v 4000000; exec "$@"', 'sh', process.execPath, '--input-type=module', '-e', SCRIPT];
  assert.equal(execFileSync('sh', args, { cwd: ROOT, encoding: 'utf8' }), `${300 ** 3} ${backend}\n`);
});
