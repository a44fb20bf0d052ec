import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { it } from 'node:test';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { REPORT, reportApi } from '../../scripts/api.js';
import { programOf } from '../docs/entries.js';

const { report, problems } = reportApi();

it('has declarations that compile, and exports every type that a public signature uses', () => {
  assert.deepEqual(problems, []);
});

it('has the API that api-report.md records (after a change that is meant: npm run api)', () => {
  assert.equal(report, readFileSync(REPORT, 'utf8'));
});

it('takes undefined for an option, under the settings of `tsc --init`', () => {
  const path = fileURLToPath(new URL('undefined-options.ts', import.meta.url));
  const program = programOf([path], { strict: true, exactOptionalPropertyTypes: true });
  const problems = program.getSemanticDiagnostics(program.getSourceFile(path));
  assert.deepEqual(
    problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, ' ')),
    [],
  );
});
