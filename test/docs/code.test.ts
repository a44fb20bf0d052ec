/** Type-checks and runs the examples in TSDoc and the code in the README and the docs, against the built package. */
import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it, mock } from 'node:test';
import { pathToFileURL } from 'node:url';
import { configure, runtimeInfo } from 'demitensor';
import ts from 'typescript';
import { ROOT } from '../../scripts/setup.js';
import { temporaryFolder } from '../package/support.js';
import { ENTRIES, exportsOfEntries, programOf } from './entries.js';
import { writeFilesFor } from './files.js';
import { moduleOf } from './modules.js';
import { whyNotRun } from './needs.js';
import { examples, pageSnippets } from './snippets.js';

const project = temporaryFolder();
mkdirSync(join(project, 'node_modules'));
symlinkSync(ROOT, join(project, 'node_modules', 'demitensor'), 'junction');

const exports = await exportsOfEntries();
const modules = [...examples(), ...pageSnippets()]
  .filter(({ language }) => language === 'ts' || language === 'js')
  .map((snippet, at) => ({ ...snippet, file: join(project, `${at}.mts`) }));
for (const module of modules) writeFileSync(module.file, moduleOf(module, exports));
const filesIn = (wanted: string) => modules.flatMap(({ language, file }) => (language === wanted ? [file] : []));
const programs = { ts: programOf(filesIn('ts')), js: programOf(filesIn('js'), { strict: false }) };
// Idle threads spin, which on such small work only costs time.
const settings = { backend: runtimeInfo().backend, threads: 1 };

for (const specifier of ENTRIES.keys()) {
  it(`${specifier} documents every export, and has an example of every function and class`, () => {
    const lacks = exports.flatMap((each) => (each.specifier === specifier ? each.lacks : []));
    assert.ok(lacks.length === 0, lacks.join('\n'));
  });
}

for (const { path, line, language, code, file } of modules) {
  it(`${path}:${line}`, async (test) => {
    const program: ts.Program = programs[language];
    const source = program.getSourceFile(file)!;
    const errors = [...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source)].map(
      ({ start, messageText }) =>
        `${path}:${line + source.getLineAndCharacterOfPosition(start!).line}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`,
    );
    assert.ok(errors.length === 0, errors.join('\n'));

    const reason = await whyNotRun(code);
    if (reason) return test.skip(`only type-checked: ${reason}`);
    const folder = file.replace(/\.mts$/, '');
    mkdirSync(folder);
    if (path.endsWith('.md')) await writeFilesFor(code, folder);
    process.chdir(folder);
    configure(settings);
    writeFileSync(
      `${folder}.mjs`,
      ts.transpile(source.text, { target: ts.ScriptTarget.ES2023, module: ts.ModuleKind.ESNext }),
    );
    const log = mock.method(console, 'log', () => {});
    try {
      await import(pathToFileURL(`${folder}.mjs`).href);
    } finally {
      log.mock.restore();
      process.chdir(ROOT);
    }
  });
}
