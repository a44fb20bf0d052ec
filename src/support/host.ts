/** The only door to Node. Nothing here is a literal import, so that bundlers for the browser see none. */

export const nodeProcess: NodeJS.Process | undefined =
  typeof globalThis.process?.getBuiltinModule === 'function' ? globalThis.process : undefined;

/** Loads an installed CommonJS package, or throws. */
export function requirePackage(name: string): unknown {
  if (!nodeProcess) throw new Error('this is not Node.js 20.19 or later');
  return nodeProcess.getBuiltinModule('node:module').createRequire(import.meta.url)(name);
}

/** A variable of the environment. Deno refuses one that it has no permission to read, which then counts as unset. */
export function environment(name: string): string | undefined {
  try {
    return nodeProcess?.env[name];
  } catch {
    return undefined;
  }
}
