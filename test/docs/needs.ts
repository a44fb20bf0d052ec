/** The snippets that cannot run in a test's process, each with the reason. */
import { openGpu } from 'demitensor/gpu';
import { offerSoftwareGpu } from '../../scripts/vulkan.js';

const CODE_ELSEWHERE: [RegExp, string][] = [
  [/openMpi\(/, 'MPI starts once in a process; peers/mpi.test.ts runs it'],
  [/new URL\('http/, 'it needs a server; test/io/sources.suite.ts has one'],
  [/^onmessage =/m, "it is a browser's Worker; peers/browser.test.ts runs one"],
  [/Float16Array/, 'it needs Node 24 and onnxruntime; peers/newer-node.test.ts and onnxruntime.test.ts have them'],
];

const COMMANDS_ELSEWHERE: [RegExp, string][] = [
  [/^mpiexec /, 'it needs MPI; peers/mpi.test.ts runs it'],
  [/^vespa /, "it needs a Vespa server; peers/vespa.test.ts gives feeds to Vespa's reader"],
  [/^npm (start|pack|install|run built-branch)/, 'it needs a clone; peers/install.test.ts runs it'],
  [/^npm run (-s |--silent )?example/, 'it needs a model; peers/examples.test.ts runs it'],
  [/^npm run page/, 'it needs a browser; peers/page.test.ts runs the page'],
  [/^npm (test|run (--silent )?(bench|test:))/, 'it is a suite or a benchmark'],
  [/ perf record |^objdump /, 'it needs a profiler'],
];

let whyNoGpu: Promise<string | undefined> | undefined;

async function tryGpu(): Promise<string | undefined> {
  offerSoftwareGpu();
  try {
    (await openGpu()).close();
    return undefined;
  } catch (error) {
    if (process.env.DEMITENSOR_TEST_GPU === 'required') throw error;
    return (error as Error).message;
  }
}

export async function whyNotRun(code: string): Promise<string | undefined> {
  if (code.includes('openGpu(')) return (whyNoGpu ??= tryGpu());
  return CODE_ELSEWHERE.find(([pattern]) => pattern.test(code))?.[1];
}

export function whyNotRunInShell(command: string): string | undefined {
  const reason = COMMANDS_ELSEWHERE.find(([pattern]) => pattern.test(command))?.[1];
  if (reason || /(^|^npx |\| )demitensor /.test(command)) return reason;
  throw new Error(`test/docs/needs.ts must say where this is run: ${command}`);
}
