/** What users do with the package, from a project that has it in node_modules. */
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { runInNewContext } from 'node:vm';
import { buildSync } from 'esbuild';
import { ROOT } from '../../scripts/setup.js';
import { run } from './support.js';

export const IMPORTS = `import { runtimeInfo, tensor } from 'demitensor';
import { load, save } from 'demitensor/io';
import { layers, Context } from 'demitensor/nn';
import { fromJson, toJson } from 'demitensor/vespa';`;

const REQUIRES = `const { runtimeInfo, tensor } = require('demitensor');
const { load, save } = require('demitensor/io');
const { layers, Context } = require('demitensor/nn');
const { fromJson, toJson } = require('demitensor/vespa');`;

/** Narrows, saves, loads, sends as Vespa's hex and multiplies in a layer. 257 becomes 256 in bfloat16. */
export const JOB = `async function job() {
  const chunks = [];
  await save(new WritableStream({ write: (chunk) => void chunks.push(chunk.slice()) }), { x: tensor([[1, 257]]).to('bfloat16') });
  const loaded = (await load(new Blob(chunks))).tensors.get('x');
  const x = fromJson(toJson(loaded, { type: 'tensor<bfloat16>(x[1],y[2])', format: 'hex' })).values;
  const context = new Context({ params: new Map([['own.weight', x]]) });
  return JSON.stringify({ product: layers.linear('own', 2, 1, { bias: false }).apply(x, context).item(), ...runtimeInfo() });
}`;

const TYPED = `import { tensor, type QuantizedTensor, type Tensor } from 'demitensor';
import { compare, convert } from 'demitensor/convert';
import { openGpu } from 'demitensor/gpu';
import { load } from 'demitensor/io';
import { openMpi } from 'demitensor/mpi';
import { sgd, Trainer } from 'demitensor/nn';
import { VectorIndex } from 'demitensor/search';
import { parseLiteral } from 'demitensor/vespa';
export const train = (w: Tensor): number =>
  new Trainer({ params: { w }, loss: (x: Tensor, context) => context.weight('w').mul(x), optimizer: sgd({ rate: 1 }), seed: 1, group: openMpi() }).step(w).loss;
export const parsed: Tensor = parseLiteral('1').values;
export const year = async (): Promise<number> => (await VectorIndex.inMemory<{ year: number }>({ dimensions: 1 }).search([1]))[0].data.year;
export const shrunk = async (): Promise<number> => (await convert('a', 'b', { size: '1M', calibrate: { text: '' } })).total.bytesAfter;
export const same = async (): Promise<boolean> => (await compare('a', 'b')).same;
export const narrow: Tensor = tensor([1]).to('bfloat16');
export const first = async (): Promise<Tensor | QuantizedTensor | undefined> => (await load('a')).tensors.get('x');
export const back = async (): Promise<Tensor> => (await openGpu()).compile((x: Tensor) => x.gelu())(narrow).read();
// @ts-expect-error: there is no such mode
narrow.to('float16', { rounding: 'sideways' });`;

export function checkJob(output: string) {
  const { product, ...info } = JSON.parse(output);
  assert.equal(product, 1 + 256 ** 2);
  return info;
}

/** Runs the job in the project, and gives its `runtimeInfo()`. */
export function runJob(project: string, kind: 'module' | 'commonjs' = 'module') {
  const program = `${kind === 'module' ? IMPORTS : REQUIRES}\n${JOB}\njob().then(console.log);`;
  return checkJob(run(project, [process.execPath, `--input-type=${kind}`, '-e', program]));
}

export function itServesUsers(project: string) {
  it('can be imported and required, on the same backend', () => {
    assert.deepEqual(runJob(project, 'commonjs'), runJob(project, 'module'));
  });

  for (const [module, moduleResolution, files] of [
    ['nodenext', 'nodenext', ['use.mts', 'use.cts']],
    ['esnext', 'bundler', ['use.ts']],
  ] as const) {
    it(`has types that resolve under ${moduleResolution}, without those of Node`, () => {
      for (const file of files) writeFileSync(join(project, file), TYPED);
      const compilerOptions = { module, moduleResolution, target: 'es2022', strict: true, noEmit: true, types: [] };
      writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
      assert.equal(run(project, [process.execPath, join(ROOT, 'node_modules/typescript/bin/tsc')]), '');
    });
  }

  it('runs as fast from a CommonJS bundle for Node, whose code a CommonJS test runner can parse too', () => {
    const stdin = { contents: `${IMPORTS}\n${JOB}\njob().then(console.log);`, resolveDir: project };
    const outfile = join(project, 'bundle.cjs');
    const { warnings } = buildSync({ stdin, bundle: true, platform: 'node', outfile, logLevel: 'silent' });
    assert.deepEqual(
      warnings.filter(({ id }) => id === 'empty-import-meta'),
      [],
    );
    assert.deepEqual(checkJob(run(project, [process.execPath, outfile])), runJob(project));
  });

  it("bundles for the browser with no configuration, and runs on Wasm with only the web's globals", async () => {
    const stdin = { contents: `${IMPORTS}\n${JOB}\nglobalThis.result = job();`, resolveDir: project };
    const { outputFiles, warnings } = buildSync({ stdin, bundle: true, write: false, logLevel: 'silent' });
    // Outside node_modules, esbuild remarks on chunks that it drops.
    assert.deepEqual(
      warnings.filter(({ id }) => id !== 'ignored-bare-import'),
      [],
    );
    const page = { Blob, TextDecoder, TextEncoder, URL, WritableStream, AbortSignal, result: undefined };
    runInNewContext(outputFiles[0].text, page);
    assert.equal(checkJob(await page.result!).backend, 'wasm');
  });
}
