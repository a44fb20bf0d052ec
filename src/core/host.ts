/** The only door to Node. Nothing here is a literal import, so that bundlers for the browser see none. */

export const nodeProcess: NodeJS.Process | undefined =
  typeof globalThis.process?.getBuiltinModule === 'function' ? globalThis.process : undefined;

export function isWorkerThread(): boolean {
  return nodeProcess?.getBuiltinModule('node:worker_threads').isMainThread === false;
}

/** It runs in a context of its own, so that the program's settings of `Error` neither matter nor change. */
const FILES_ON_THE_STACK = `Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName());
  new Error().stack`;

let foundFile: string | undefined;

/**
 * The file that holds this code, which may be a bundle. The stack tells, because a module's own URL is empty in a
 * CommonJS bundle, and asking for it is a syntax error under Jest.
 */
function findOwnFile({ getBuiltinModule }: NodeJS.Process): string {
  const files = getBuiltinModule('node:vm').runInNewContext(FILES_ON_THE_STACK) as (string | undefined)[];
  const found = files.find(
    (file) => file && (file.startsWith('file:') || getBuiltinModule('node:path').isAbsolute(file)),
  );
  if (!found) throw new Error('this code is in no file, so it has no node_modules');
  return found;
}

/** A path or a URL. */
export function ownFile(): string {
  return (foundFile ??= findOwnFile(nodeProcess!));
}

/** Loads an installed CommonJS package, or throws. */
export function requirePackage(name: string): unknown {
  if (!nodeProcess) throw new Error('this is not Node.js 20.19 or later');
  return nodeProcess.getBuiltinModule('node:module').createRequire(ownFile())(name);
}

/** A variable of the environment. Deno refuses one that it has no permission to read, which then counts as unset. */
export function environment(name: string): string | undefined {
  try {
    return nodeProcess?.env[name];
  } catch {
    return undefined;
  }
}

/** Resolves once the event loop has had a turn. A timer would wait for a millisecond or more. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => {
    if (nodeProcess) return void nodeProcess.getBuiltinModule('node:timers').setImmediate(resolve);
    const { port1, port2 } = new MessageChannel();
    port1.addEventListener('message', () => (port1.close(), resolve()));
    port1.start();
    port2.postMessage(0);
  });
}
