import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { it } from 'node:test';
import { ROOT } from '../../scripts/setup.js';

const proseOf = (path: string) => readFileSync(path, 'utf8').replace(/^ *```[^]*?^ *```/gm, '');
/** As GitHub makes them. */
const anchorsIn = (path: string) =>
  Array.from(proseOf(path).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

it('every link in the docs leads to a file, and to a heading in it', () => {
  const pages = readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('.md'),
  );
  const broken = ['README.md', 'CHANGELOG.md', ...pages.map((name) => join('docs', name))].flatMap((page) =>
    Array.from(
      proseOf(join(ROOT, page))
        .replace(/`[^`]*`/g, '')
        .matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g),
    ).flatMap(([link, file, anchor]) => {
      const target = join(ROOT, file ? join(dirname(page), file) : page);
      return existsSync(target) && (!anchor || anchorsIn(target).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  assert.deepEqual(broken, []);
});
