/** Runs the rounds of test/stress/ for as long as asked, by default with a new seed. */
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import { SCENARIOS } from '../test/stress/schedule.js';
import { supervise, type Plan } from '../test/stress/supervise.js';

const MINUTE = 60_000;

function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const { minutes, ...plan } = new Command('npm run test:stress --')
  .description('Random work on every backend, under guard pages and forced garbage collection. It takes up to 10 GB.')
  .addOption(new Option('--minutes <n>', 'how long to run').argParser(wholeNumber).default(30).conflicts('rounds'))
  .option('--rounds <n>', 'how many rounds to run, however long they take', wholeNumber)
  .option('--seed <n>', 'what the rounds draw from', wholeNumber, randomInt(2 ** 32))
  .option('--first <n>', 'the number of the first round', wholeNumber, 0)
  .addOption(new Option('--only <scenario>', 'run this in every round').choices(SCENARIOS))
  .parse()
  .opts<Plan & { minutes: number }>();

console.log(`Seed ${plan.seed}`);
const counts: Record<string, { rounds: number; failures: number; seconds: number }> = {};
const start = performance.now();
let [previous, rounds, reportedMinutes] = [start, 0, 0];
for await (const { scenario, memory, failure } of supervise(plan)) {
  const now = performance.now();
  const count = (counts[scenario] ??= { rounds: 0, failures: 0, seconds: 0 });
  count.rounds++;
  count.seconds += (now - previous) / 1000;
  [previous, rounds] = [now, rounds + 1];
  if (failure) {
    count.failures++;
    process.exitCode = 1;
    console.log(`\n${failure}\n`);
  }
  const elapsed = Math.floor((now - start) / MINUTE);
  if (memory && elapsed > reportedMinutes) {
    reportedMinutes = elapsed;
    const [live, resident, code] = [memory.live, memory.resident, memory.code].map(Math.round);
    console.log(`${elapsed} min: ${rounds} rounds, ${live} MB live, ${resident} MB resident, ${code} MB of it code`);
  }
  if (plan.rounds === undefined && elapsed >= minutes) break;
}
for (const count of Object.values(counts)) count.seconds = Math.round(count.seconds);
console.table(counts);
