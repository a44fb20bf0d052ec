/** The built package in a project of its own. Real installs need the registry, so peers/install.test.ts has them. */
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe } from 'node:test';
import { ROOT } from '../../scripts/setup.js';
import { temporaryFolder } from './support.js';
import { itServesUsers } from './uses.js';

const project = temporaryFolder();
mkdirSync(join(project, 'node_modules'));
symlinkSync(ROOT, join(project, 'node_modules', 'demitensor'), 'junction');
// An install puts it here, where a bundle looks.
symlinkSync(join(ROOT, 'node_modules', 'koffi'), join(project, 'node_modules', 'koffi'), 'junction');

describe('the package, linked into a project', () => itServesUsers(project));
