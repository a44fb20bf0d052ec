/** llama.cpp's programs, compiled for this CPU, and the models that they are run on. */
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { convert } from '../dist/convert/index.js';
import { ggml, ROOT, run } from '../scripts/setup.js';

export const MODELS = {
  'SmolLM2-135M': 'HuggingFaceTB/SmolLM2-135M-Instruct',
  'SmolLM2-360M': 'HuggingFaceTB/SmolLM2-360M-Instruct',
  'GPT-2': 'openai-community/gpt2',
};

const programs = new Map<string, string>();

export function llamaProgram(name: string): string {
  if (!programs.has(name)) programs.set(name, join(ggml(false, [name]), name));
  return programs.get(name)!;
}

/** The path of a file in the cache, which `make` writes if it is not there. */
export async function cached(name: string, make: (path: string) => unknown): Promise<string> {
  const path = join(ROOT, '.cache', 'gguf', name);
  if (existsSync(path)) return path;
  mkdirSync(dirname(path), { recursive: true });
  await make(`${path}.new`);
  renameSync(`${path}.new`, path);
  return path;
}

export function ggufOf(model: string, type: string): Promise<string> {
  return cached(`${model}-${type}.gguf`, async (path) => {
    if (type !== 'f16') return run(llamaProgram('llama-quantize'), [await ggufOf(model, 'f16'), path, type]);
    // The peer tests hold this to llama.cpp's own converter, which fails on the published GPT-2.
    await convert(MODELS[model as keyof typeof MODELS], path, { to: 'float16', outFormat: 'gguf' });
  });
}
