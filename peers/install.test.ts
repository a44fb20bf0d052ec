/** A fresh clone, and installs outside the checkout. They need the npm registry. */
import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdirSync, readdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, it } from 'node:test';
import { pathToFileURL } from 'node:url';
import { ROOT } from '../scripts/setup.js';
import { runtimeInfo, configure, tensor } from '../src/index.js';
import { save } from '../src/io/index.js';
import { run, temporaryFolder } from '../test/package/support.js';
import { itServesUsers, runJob } from '../test/package/uses.js';

const root = temporaryFolder();
const [clone, tarball, model] = ['clone', 'demitensor.tgz', 'model.safetensors'].map((name) => join(root, name));
const gitUrl = `git+${pathToFileURL(clone)}`;
const AUTHOR = Object.fromEntries(
  ['AUTHOR', 'COMMITTER'].flatMap((role) => [
    [`GIT_${role}_NAME`, 'test'],
    [`GIT_${role}_EMAIL`, 'test@example.com'],
  ]),
);

configure({ backend: 'auto' });
const bestBackend = runtimeInfo().backend;
await save(model, {
  'layer.weight': tensor([
    [1, 2],
    [3, 4],
  ]),
});

// The working tree, so that changes are tested before they are committed.
for (const path of run(ROOT, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']).split('\0')) {
  if (path && existsSync(join(ROOT, path))) cpSync(join(ROOT, path), join(clone, path));
}
for (const args of [['init'], ['add', '.'], ['commit', '--no-gpg-sign', '-m', 'Test']])
  run(clone, ['git', ...args], AUTHOR);

describe('a fresh clone', () => {
  const builtAt = () => statSync(join(clone, 'dist/index.js')).mtimeMs;

  it('runs npm start as its first command', () => {
    assert.match(run(clone, ['npm', 'start']), / bfloat16 /);
    assert.equal(run(clone, ['git', 'status', '--porcelain']), '');
  });

  it('needs no registry and no new build after that', () => {
    const before = builtAt();
    run(clone, ['npm', 'run', 'build'], { npm_config_offline: 'true', npm_config_cache: join(root, 'empty-cache') });
    assert.equal(builtAt(), before);
  });

  it('packs dist/, the docs and little else', () => {
    const [{ filename, files }] = JSON.parse(run(clone, ['npm', 'pack', '--json', '--pack-destination', root]));
    cpSync(join(root, filename), tarball);
    const others = files.map(({ path }) => path).filter((path) => !/^dist\/.*\.(js|d\.ts)$/.test(path));
    assert.deepEqual(
      others.sort(),
      run(clone, ['git', 'ls-files', '*.md', 'docs', 'LICENSE', 'package.json', ':!demo']).trim().split('\n').sort(),
    );
  });

  it('has a tarball in which publint and attw find nothing', () => {
    const tool = (name: string) => join(ROOT, 'node_modules/.bin', name);
    run(root, [tool('publint'), 'run', '--strict', tarball]);
    // The package is ESM alone, which `require` loads on every Node that `engines` allows.
    run(root, [tool('attw'), '--ignore-rules=cjs-resolves-to-esm', '--no-definitely-typed', tarball]);
  });

  it('makes the branch for installs without scripts', () => {
    run(clone, ['npm', 'run', 'built-branch'], AUTHOR);
    assert.match(run(clone, ['git', 'ls-tree', '--name-only', 'built']), /^dist$/m);
  });
});

const INSTALLS = {
  'the tarball, without scripts': [tarball, '--ignore-scripts'],
  'the tarball, without optional packages': [tarball, '--omit=optional'],
  'a git URL': [gitUrl],
  'a git URL of the built branch, without scripts': [`${gitUrl}#built`, '--ignore-scripts'],
};

Object.entries(INSTALLS).forEach(([name, args], position) => {
  // That one installs the development packages and builds, as the fresh clone has just done.
  const skip = args[0] === gitUrl && !process.env.DEMITENSOR_TEST_ALL && 'it needs DEMITENSOR_TEST_ALL=1';
  describe(`installed from ${name}`, { skip }, () => {
    const project = join(root, `project-${position}`);
    const backend = args.includes('--omit=optional') ? 'wasm' : bestBackend;

    before(() => {
      mkdirSync(project);
      writeFileSync(join(project, 'package.json'), '{}');
      run(project, ['npm', 'install', '--prefer-offline', ...args]);
    });

    it(`computes on ${backend}`, () => {
      const info = runJob(project);
      assert.equal(info.backend, backend);
      if (backend !== bestBackend) assert.match(info.whyNotNative, /koffi/);
    });

    it('has the command', () => {
      assert.match(run(project, [join(project, 'node_modules/.bin/demitensor'), 'inspect', model]), /layer\.weight/);
    });

    if (position !== 0) return;
    itServesUsers(project);

    it('takes under 20 MB', () => {
      const files = readdirSync(project, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
      const bytes = files.reduce((total, { parentPath, name }) => total + statSync(join(parentPath, name)).size, 0);
      assert.ok(bytes < 20e6, `${bytes} bytes`);
    });

    it('asks for the optional peer webgpu, and finds it once it is there', () => {
      const script = `require('demitensor/gpu').openGpu().then(
        (gpu) => (console.log('opened'), gpu.close()),
        ({ code, message }) => console.log(code, message))`;
      const outcome = () => run(project, [process.execPath, '-e', script]);
      assert.match(outcome(), /^BACKEND_UNAVAILABLE .*npm install webgpu/);
      symlinkSync(join(ROOT, 'node_modules/webgpu'), join(project, 'node_modules/webgpu'), 'junction');
      assert.match(outcome(), /^opened|found no adapter/);
    });
  });
});
