/** Does all the reading and measuring, for one model. The page starts another Worker for the next. */
import { setAudience } from '../../src/core/audience.js';
import { messageOf } from '../../src/core/errors.js';
import {
  labelOf,
  SETTINGS_TITLE,
  type Call,
  type Operation,
  type Reply,
  type Request,
  type Result,
} from '../protocol.js';
import { createOperations, type Report } from './operations.js';

const MILLISECONDS_BETWEEN_REPORTS = 50;

setAudience({
  kind: 'page',
  option(name, value) {
    const shown = typeof value === 'boolean' ? (value ? 'yes' : 'no') : value;
    return `"${labelOf(name)}${shown === undefined ? '' : `: ${shown}`}" in ${SETTINGS_TITLE}`;
  },
});

const operations = createOperations();
const running = new Set<number>();

const reply = (message: Reply): void => postMessage(message);

function reporterFor(id: number): Report {
  let [done, lastReport] = [0, -Infinity];
  return (bytes, total) => {
    if (!running.has(id)) throw new Error('cancelled');
    done += bytes;
    if (performance.now() - lastReport < MILLISECONDS_BETWEEN_REPORTS) return;
    lastReport = performance.now();
    reply({ id, progress: { done, total } });
  };
}

function perform<Name extends Operation>({ operation, given }: Call<Name>, report: Report): Promise<Result<Name>> {
  return operations[operation](given, report);
}

addEventListener('message', async ({ data: request }: MessageEvent<Request>) => {
  const { id } = request;
  if ('cancel' in request) return void running.delete(id);
  running.add(id);
  try {
    reply({ id, result: await perform(request, reporterFor(id)) });
  } catch (error) {
    reply({ id, problem: messageOf(error) });
  }
  running.delete(id);
});
