/** The child process of `backends/native/trial.ts`. It prints `passed`, or what went wrong. */
import { configure } from '../backends/runtime.js';
import { selfTest } from '../tensor/diagnosis.js';

configure({ backend: 'native' });
process.stdout.write(selfTest().find(({ failure }) => failure)?.failure ?? 'passed');
