/** What a Worker of the `workers` scenario does, on the built package. */
import { parentPort, workerData } from 'node:worker_threads';
import { workOn } from './worker-work.js';

const { entry, backend, threads, values, shape, ending } = workerData;
const library = await import(entry);
library.configure({ backend, threads });
const work = workOn(library, values, shape);
parentPort.postMessage(work());

if (ending === 'exits') process.exit();
if (ending === 'throws') throw new Error(ending);
while (ending === 'is terminated at work') work();
