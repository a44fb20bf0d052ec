import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ROOT } from '../../scripts/setup.js';
import { temporaryFolder } from '../../test/package/support.js';

/** A user's project. The package is a copy, since tools treat what is really in node_modules differently. */
export function projectWith(files: Record<string, string>): string {
  const project = temporaryFolder();
  const modules = join(project, 'node_modules');
  mkdirSync(modules);
  for (const name of readdirSync(join(ROOT, 'node_modules')).filter((each) => !each.startsWith('.')))
    symlinkSync(join(ROOT, 'node_modules', name), join(modules, name), 'junction');
  for (const name of ['package.json', 'dist'])
    cpSync(join(ROOT, name), join(modules, 'demitensor', name), { recursive: true });
  for (const path of ['test/package/sharing.js', 'peers/support/every-format.js'])
    cpSync(join(ROOT, path), join(project, basename(path)));
  for (const [name, contents] of Object.entries({ 'package.json': '{ "type": "module" }', ...files }))
    writeFileSync(join(project, name), contents);
  return project;
}
