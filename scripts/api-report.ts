/** Brings the committed report of the public API up to date. */
import { writeFileSync } from 'node:fs';
import { REPORT, reportApi } from './api.js';

const { report, problems } = reportApi();
writeFileSync(REPORT, report);
for (const problem of problems) console.error(problem);
if (problems.length > 0) process.exitCode = 1;
