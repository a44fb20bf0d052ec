/** Bundles tests once for a whole run. Through a loader, each test's process would spend a second on the same sources. */
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { basename, dirname, extname, join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, transform } from 'esbuild';
import { ROOT } from './setup.js';

/** Fixtures, scripts and dist/ are found from where a source lies. `placeOf` gives its `import.meta`, as an expression. */
export const keepingPlaces = (placeOf) => ({
  name: 'keeping places',
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.[jt]s$/ }, async ({ path }) => {
      const source = readFileSync(path, 'utf8');
      if (!source.includes('import.meta')) return undefined;
      const options = {
        loader: extname(path).slice(1),
        define: Object.fromEntries(
          ['url', 'filename', 'dirname'].map((key) => [`import.meta.${key}`, `__place.${key}`]),
        ),
        banner: `const __place = ${placeOf(path)};`,
        sourcefile: basename(path),
        sourcemap: 'inline',
      };
      return { contents: (await transform(source, options)).code };
    }),
});

const inCheckout = (path) => JSON.stringify({ url: pathToFileURL(path).href, filename: path, dirname: dirname(path) });

/** The bundles last as long as this process. Node's runner goes by their names, which keep the order that is given. */
export async function bundled(files) {
  // Inside the checkout, where packages are found, and this one by its name.
  mkdirSync(join(ROOT, '.bundles'), { recursive: true });
  const outdir = mkdtempSync(join(ROOT, '.bundles', 'run-'));
  process.once('exit', () => rmSync(outdir, { recursive: true, force: true }));
  const entryPoints = files.map((file, at) => ({
    in: file,
    out: `${String(at).padStart(3, '0')}-${relative(ROOT, file).replace(/[\\/]/g, '-').replace(/\.ts$/, '')}`,
  }));
  await build({
    entryPoints,
    outdir,
    absWorkingDir: ROOT,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: `node${process.versions.node}`,
    packages: 'external',
    ignoreAnnotations: true,
    treeShaking: false,
    sourcemap: true,
    sourcesContent: false,
    logLevel: 'error',
    plugins: [keepingPlaces(inCheckout)],
  });
  return entryPoints.map(({ out }) => join(outdir, `${out}.js`));
}
