/** The entry points as users' compilers see them: the built declarations. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { ROOT } from '../../scripts/setup.js';

const { name, exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** The file of declarations of each specifier, such as `demitensor/io`. */
export const ENTRIES = new Map<string, string>(
  Object.entries<{ types?: string }>(exports).flatMap(([path, { types }]) =>
    types ? [[name + path.slice(1), join(ROOT, types)]] : [],
  ),
);

const OPTIONS: ts.CompilerOptions = {
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  lib: ['lib.es2024.d.ts', 'lib.esnext.disposable.d.ts', 'lib.es2025.float16.d.ts', 'lib.dom.d.ts'],
  types: ['node'],
  typeRoots: [join(ROOT, 'node_modules/@types')],
  skipLibCheck: true,
  noEmit: true,
};

/** Parsing the libraries takes most of a program's time, so programs share them. */
const parsed = new Map<string, ts.SourceFile | undefined>();
const plain = ts.createCompilerHost(OPTIONS);
const host: ts.CompilerHost = {
  ...plain,
  getSourceFile(path, ...rest) {
    if (!parsed.has(path)) parsed.set(path, plain.getSourceFile(path, ...rest));
    return parsed.get(path);
  },
};

export const programOf = (files: string[], own: ts.CompilerOptions = { strict: true }): ts.Program =>
  ts.createProgram(files, { ...OPTIONS, ...own }, host);

export interface Export {
  specifier: string;
  name: string;
  isValue: boolean;
  /** What it lacks of the documentation that every export has. For a namespace, what its members lack. */
  lacks: string[];
}

function lacksOf(alias: ts.Symbol, name: string, checker: ts.TypeChecker): string[] {
  const symbol = resolved(alias, checker);
  if (symbol.flags & ts.SymbolFlags.ValueModule)
    return checker.getExportsOfModule(symbol).flatMap((member) => lacksOf(member, `${name}.${member.name}`, checker));
  if (symbol.getDocumentationComment(checker).length === 0) return [`${name} has no TSDoc`];
  const isExample = (tag: ts.JSDocTagInfo) =>
    tag.name === 'example' && /```ts\n/.test(ts.displayPartsToString(tag.text));
  const needsOne = symbol.flags & ts.SymbolFlags.Value;
  return needsOne && !symbol.getJsDocTags(checker).some(isExample) ? [`${name} has no example`] : [];
}

const resolved = (symbol: ts.Symbol, checker: ts.TypeChecker) =>
  symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;

export async function exportsOfEntries(): Promise<Export[]> {
  const program = programOf([...ENTRIES.values()]);
  const checker = program.getTypeChecker();
  const found: Export[] = [];
  for (const [specifier, file] of ENTRIES) {
    const values = await import(specifier);
    for (const symbol of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)!)!)) {
      const { name } = symbol;
      found.push({ specifier, name, isValue: name in values, lacks: lacksOf(symbol, name, checker) });
    }
  }
  return found;
}
