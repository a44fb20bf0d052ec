/** Finds a model's files: in a folder, or on the Hugging Face hub, from which each is fetched once. */
import { existsSync } from 'node:fs';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const CACHE = fileURLToPath(new URL('../../.cache/models', import.meta.url));

export async function modelFile(model: string, name: string): Promise<string> {
  if (existsSync(model)) return join(model, name);
  const path = join(CACHE, model, name);
  if (existsSync(path)) return path;

  const { HF_ENDPOINT = 'https://huggingface.co', HF_TOKEN } = process.env;
  const url = `${HF_ENDPOINT}/${model}/resolve/main/${name}`;
  console.error(`Fetching ${url}`);
  const response = await fetch(url, { headers: HF_TOKEN ? { authorization: `Bearer ${HF_TOKEN}` } : {} });
  if (!response.ok) throw new Error(`${model} is no folder, and ${url} gives status ${response.status}`);
  const partial = `${path}.${crypto.randomUUID()}.partial`;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(partial, new Uint8Array(await response.arrayBuffer()));
  await rename(partial, path);
  return path;
}
