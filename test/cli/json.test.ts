/** Reports may gain fields, but must keep all that the fixture has. Those of `train` are in its own test. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { it } from 'node:test';
import { folderWith } from '../io/files.js';
import { assertClose, finished } from './command.js';

const REPORTS = JSON.parse(readFileSync(new URL('fixtures/reports-v1.json', import.meta.url), 'utf8'));
const folder = folderWith({
  'a.jsonl': '{"id":"a","w":[3,4]}\n{"id":"b","w":[0,2049]}\n',
  'b.jsonl': '{"id":"a","w":[3,4]}\n{"id":"c","w":[0,2048]}\n',
  'c.csv': '1,-2\n3,4\n5,7\n',
});

function assertHas(actual, expected, path: string) {
  if (expected === 'any number') return assert.equal(typeof actual, 'number', path);
  if (typeof expected === 'number' && typeof actual === 'number') return assertClose(actual, expected);
  if (typeof expected !== 'object') return assert.equal(actual, expected, path);
  assert.equal(typeof actual, 'object', path);
  if (Array.isArray(expected)) assert.equal(actual.length, expected.length, path);
  for (const key of Object.keys(expected)) assertHas(actual[key], expected[key], `${path}.${key}`);
}

for (const [line, expected] of Object.entries(REPORTS)) {
  it(`${line} gives version 1 of its report`, async () => {
    assertHas(JSON.parse((await finished(folder, `${line} --json`)).stdout), expected, 'report');
  });
}
