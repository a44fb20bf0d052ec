/** What Node 20 lacks, tried on a newer Node from the npm registry. */
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { it } from 'node:test';
import { ROOT } from '../scripts/setup.js';
import { itRunsThePackage, NEWEST_NODE, programOf } from './support/runtimes.js';

const node = programOf(NEWEST_NODE);

itRunsThePackage(NEWEST_NODE, [node]);

for (const file of ['peers/newer-node/checks.ts', 'peers/onnxruntime.test.ts', 'test/core/ir-operations.test.ts']) {
  it(`${file} passes on ${NEWEST_NODE}`, () => {
    const args = ['--import', 'tsx', '--test-reporter=tap', file];
    const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
    const { status, stdout, stderr } = spawnSync(node, args, { cwd: ROOT, env, encoding: 'utf8' });
    assert.equal(status, 0, stdout + stderr);
    assert.match(stdout, /^# pass [1-9]/m);
  });
}
