/** `npm run page:build [-- FOLDER]` writes the page as that folder's index.html. */
import { mkdir, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bundlePage } from './bundle.js';

const USUAL_FOLDER = fileURLToPath(new URL('../../.cache/page', import.meta.url));

// npm runs scripts in the package's root, and says here where it was started.
const folder = resolve(process.env.INIT_CWD ?? '.', process.argv.at(2) ?? USUAL_FOLDER);
const path = join(folder, 'index.html');
await mkdir(folder, { recursive: true });
await writeFile(path, await bundlePage());
console.log(`Wrote ${path}`);
