/** Points the branch `built` at HEAD plus dist/, for installs from git that run no scripts and so cannot build. */
import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { build, ROOT } from './setup.js';

const git = (args, env, input) => execFileSync('git', args, { cwd: ROOT, env, input, encoding: 'utf8' }).trim();

if (git(['status', '--porcelain']) !== '') {
  console.error('Commit or remove your changes first, so that dist/ matches HEAD.');
  process.exit(1);
}
build();

// An index of its own leaves the checkout as it is.
const env = { ...process.env, GIT_INDEX_FILE: join(ROOT, '.cache', 'built-index') };
git(['read-tree', 'HEAD'], env);
git(['add', '--force', 'dist'], env);
// npm installs every development package of a git dependency that has a build script, even if it may run none.
const manifest = { ...JSON.parse(git(['show', 'HEAD:package.json'])), scripts: undefined };
const blob = git(['hash-object', '-w', '--stdin'], env, `${JSON.stringify(manifest, null, 2)}\n`);
git(['update-index', '--cacheinfo', `100644,${blob},package.json`], env);
const commit = git(['commit-tree', git(['write-tree'], env), '-p', 'HEAD', '-m', 'Add the built dist/']);
rmSync(env.GIT_INDEX_FILE);
git(['branch', '--force', 'built', commit]);
console.log(`The branch built is now ${commit}. Publish it with: git push --force origin built`);
