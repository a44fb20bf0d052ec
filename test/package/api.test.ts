import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { it } from 'node:test';
import { REPORT, reportApi } from '../../scripts/api.js';

const { report, problems } = reportApi();

it('has declarations that compile, and exports every type that a public signature uses', () => {
  assert.deepEqual(problems, []);
});

it('has the API that api-report.md records (after a change that is meant: npm run api)', () => {
  assert.equal(report, readFileSync(REPORT, 'utf8'));
});
