/** Makes the page: one HTML file that holds its style, its script and its Worker, and so needs nothing of a host. */
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { READABLE } from '../../src/io/choosing.js';
import { STYLE } from '../../src/reports/style.js';

const pathOf = (name: string): string => fileURLToPath(new URL(`../${name}`, import.meta.url));

async function bundled(entry: string, define: Record<string, string> = {}): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [pathOf(entry)],
    bundle: true,
    minify: true,
    write: false,
    // Not a module, which a page that is opened from a disk cannot start as a Worker.
    format: 'iife',
    target: 'es2023',
    // The package's `sideEffects` speaks of dist/.
    ignoreAnnotations: true,
    define,
    // Only the code for Node reads it.
    logOverride: { 'empty-import-meta': 'silent' },
  });
  return outputFiles[0].text;
}

const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

function policyFor(script: string, style: string): string {
  return [
    "default-src 'none'",
    "connect-src 'none'",
    "form-action 'none'",
    "base-uri 'none'",
    `script-src ${hashOf(script)} 'wasm-unsafe-eval'`,
    `style-src ${hashOf(style)}`,
    'worker-src blob:',
    // The empty icon, without which a browser asks the host for one.
    'img-src data:',
  ].join('; ');
}

export async function bundlePage(): Promise<string> {
  const app = await bundled('app/main.ts', {
    WORKER_SOURCE: JSON.stringify(await bundled('worker/main.ts')),
    READABLE_FORMATS: JSON.stringify(READABLE.map(({ name }) => name)),
  });
  // esbuild escapes `</script`. After `<!--`, an HTML parser could pass over the real end.
  const script = app.replaceAll('<!--', '\\x3c!--');
  const style = STYLE.source + (await bundled('style.css'));
  const parts: Record<string, string> = {
    policy: `<meta http-equiv="Content-Security-Policy" content="${policyFor(script, style)}" />`,
    style: `<style>${style}</style>`,
    script: `<script>${script}</script>`,
  };
  const template = await readFile(pathOf('index.html'), 'utf8');
  return template.replace(/<!-- (policy|style|script) -->/g, (_comment, name: string) => parts[name]);
}
