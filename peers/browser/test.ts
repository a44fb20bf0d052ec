/** Stands in for `node:test`. */
import { Unavailable } from './node-globals.js';

type Body = () => unknown;

interface Suite {
  readonly name: string;
  readonly before: Body[];
  readonly skipped: boolean;
}

export interface Outcome {
  readonly name: string;
  readonly error?: string;
}

const open: Suite[] = [];
let tests: { name: string; suites: Suite[]; body: Body }[] = [];

type Arguments = [Body] | [{ skip?: unknown }, Body?];
const isSkipped = ([options]: Arguments) => typeof options === 'object' && Boolean(options.skip);

export function describe(name: string, ...rest: Arguments): void {
  open.push({ name, before: [], skipped: isSkipped(rest) });
  (rest.at(-1) as Body)();
  open.pop();
}

export function it(name: string, ...rest: Arguments): void {
  if (!isSkipped(rest) && !open.some(({ skipped }) => skipped))
    tests.push({ name, suites: [...open], body: rest.at(-1) as Body });
}

export const before = (hook: Body): void => void open.at(-1)!.before.push(hook);

/** Such hooks only clear up files and servers, and a page makes none. */
export function after(): void {}

/** Runs those of the tests declared since the last call that are `chosen`, and leaves out any that need Node. */
export async function runDeclared(chosen: (position: number) => boolean, beforeEach: Body): Promise<Outcome[]> {
  const [declared, outcomes] = [tests.filter((_, position) => chosen(position)), [] as Outcome[]];
  tests = [];
  for (const { name, suites, body } of declared) {
    const title = [...suites.map((suite) => suite.name), name].join(': ');
    try {
      for (const hook of [...suites.flatMap((suite) => suite.before.splice(0)), beforeEach]) await hook();
      await body();
      outcomes.push({ name: title });
    } catch (error) {
      if (!(error instanceof Unavailable))
        outcomes.push({ name: title, error: (error as Error).stack ?? String(error) });
    }
  }
  return outcomes;
}
