import { environment, nodeProcess } from '../core/host.js';

let dumped = 0;

/** With `DEMITENSOR_DUMP` naming a folder, saves each kernel there, and names machine code for Linux `perf`. */
export function dumpKernel(name: string, extension: string, code: Uint8Array, address?: number): void {
  const folder = environment('DEMITENSOR_DUMP');
  if (!nodeProcess || !folder) return;
  const fs = nodeProcess.getBuiltinModule('node:fs');
  fs.mkdirSync(folder, { recursive: true });
  // The name of a fused kernel can be longer than a file's may be.
  fs.writeFileSync(`${folder}/${dumped++}-${name.slice(0, 200)}.${extension}`, code);
  if (address === undefined) return;
  fs.appendFileSync(
    `/tmp/perf-${nodeProcess.pid}.map`,
    `${address.toString(16)} ${code.length.toString(16)} ${name}\n`,
  );
}
