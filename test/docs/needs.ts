/** The snippets that cannot run in a test's process, each with the reason. */
import { openGpu } from 'demitensor/gpu';
import { offerSoftwareGpu } from '../../scripts/vulkan.js';

const ELSEWHERE: [RegExp, string][] = [[/openMpi\(/, 'MPI starts once in a process; peers/mpi.test.ts runs it']];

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
  return ELSEWHERE.find(([pattern]) => pattern.test(code))?.[1];
}
