/** Bundles tests for the browser, with stand-ins for what they use of Node. */
import { readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { build, type Plugin } from 'esbuild';
import { ROOT } from '../../scripts/setup.js';

const here = (name: string): string => join(ROOT, 'peers', 'browser', name);
const STAND_INS = { 'node:assert/strict': 'assert.ts', 'node:test': 'test.ts', 'node:util': 'util.ts' };
const GLOBALS = JSON.stringify(here('node-globals.ts'));

/** A module whose functions throw `Unavailable`, except that no file exists. */
function refusing(module: string): string {
  const exports = Object.keys(process.getBuiltinModule(module)!).map(
    (name) => `export const ${name} = ${name === 'existsSync' ? '() => false' : `nodeOnly('${name}')`};`,
  );
  return [`import { nodeOnly } from ${GLOBALS};`, ...exports].join('\n');
}

/** A test's source, with the contents of the files that it reads from beside itself. */
function withFilesInlined(path: string): string {
  return readFileSync(path, 'utf8').replace(
    /readFileSync\(new URL\('([^']+)', import\.meta\.url\)(, 'utf8')?\)/g,
    (_call, name, asText) =>
      `Buffer.from('${readFileSync(join(dirname(path), name), 'hex')}', 'hex')${asText ? '.toString()' : ''}`,
  );
}

const withoutNode: Plugin = {
  name: 'without-node',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:/ }, ({ path }) =>
      path in STAND_INS ? { path: here(STAND_INS[path]) } : { path, namespace: 'refusing' },
    );
    onLoad({ filter: /./, namespace: 'refusing' }, ({ path }) => ({ contents: refusing(path), resolveDir: ROOT }));
    onLoad({ filter: /\.ts$/ }, ({ path }) => {
      if (!path.startsWith(join(ROOT, 'test') + sep)) return undefined;
      return {
        contents: `import { Buffer, process, SharedArrayBuffer } from ${GLOBALS};${withFilesInlined(path)}`,
        loader: 'ts',
      };
    });
  },
};

export async function bundleSuites(): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [here('suites.ts')],
    bundle: true,
    format: 'esm',
    write: false,
    // The package's `sideEffects` speaks of dist/.
    ignoreAnnotations: true,
    plugins: [withoutNode],
  });
  return outputFiles[0].text;
}
