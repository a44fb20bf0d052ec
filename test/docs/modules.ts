/** Makes a module of a snippet: what it leaves out is imported, and `// => VALUE` becomes an assertion. */
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import type { Export } from './entries.js';
import { INPUTS } from './inputs.js';
import type { Snippet } from './snippets.js';

const INPUTS_PATH = fileURLToPath(new URL('inputs.js', import.meta.url));
const EXPECTATION = /^\/\/ => (.+)/;

Object.assign(globalThis, { $inputs: INPUTS });

function visitAll(node: ts.Node, visit: (node: ts.Node) => void): void {
  visit(node);
  node.forEachChild((child) => visitAll(child, visit));
}

/** Lines keep their numbers, so that an error can be traced back. */
export function moduleOf({ path, code }: Snippet, exports: Export[]): string {
  const source = ts.createSourceFile('snippet.ts', code, ts.ScriptTarget.Latest);
  const names = new Set<string>();
  const edits: [start: number, end: number, text: string][] = [];
  let expectations = 0;
  visitAll(source, (node) => {
    if (ts.isIdentifier(node)) names.add(node.text);
    if (!ts.isExpressionStatement(node)) return;
    const [comment] = ts.getTrailingCommentRanges(code, node.end) ?? [];
    const expected = comment && EXPECTATION.exec(code.slice(comment.pos, comment.end))?.[1];
    if (!expected) return;
    const [start, end] = [node.getStart(source), node.expression.end];
    edits.push([start, start, '$equal('], [end, end, `, ${expected})`]);
    expectations++;
  });
  if (expectations !== code.split('// => ').length - 1) throw new Error(`A "// =>" follows no expression in:\n${code}`);

  const imports = source.statements.filter(ts.isImportDeclaration);
  for (const each of imports) edits.push([each.getStart(source), each.end, each.getText(source).replace(/.+/g, '')]);
  const body = edits
    .sort(([a], [b]) => b - a)
    .reduce((text, [start, end, replacement]) => text.slice(0, start) + replacement + text.slice(end), code);

  const given = Object.keys(INPUTS[path]?.() ?? {}).filter((name) => names.delete(name));
  const own = imports.map((each) => each.getText(source).replaceAll('\n', ' '));
  // A snippet that shows its imports is there to be pasted, so it must show them all.
  const implied = own.some((line) => line.includes("from 'demitensor"))
    ? []
    : exports
        .filter(({ name }) => names.has(name) && !own.some((line) => new RegExp(`\\b${name}\\b.* from `).test(line)))
        .map(({ name, isValue, specifier }) => `import ${isValue ? '' : 'type '}{ ${name} } from '${specifier}';`);
  const header = ["import { deepStrictEqual as $equal } from 'node:assert';", ...own, ...implied];
  if (given.length > 0)
    header.push(
      `declare const $inputs: typeof import('${INPUTS_PATH}').INPUTS; const { ${given} } = $inputs['${path}']();`,
    );
  return `${header.join(' ')} { ${body}}\n`;
}
