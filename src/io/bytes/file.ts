/** A file on disk, which must stay as it was when it was opened. */
import type { BigIntStats } from 'node:fs';
import { nodeProcess } from '../../core/host.js';
import { fileError } from '../messages.js';
import { diskFor, onDisk, readFully } from './disk.js';
import type { ByteSource } from './byte-source.js';

/** Linux stamps files by a clock that ticks at least this often. */
const TICK_MILLISECONDS = 10;

/** A write within the same tick as the last one would leave the file's time as it is. */
async function outwaitTick({ mtimeMs }: BigIntStats): Promise<void> {
  const age = Date.now() - Number(mtimeMs);
  if (age < 0 || age > TICK_MILLISECONDS) return;
  await nodeProcess!.getBuiltinModule('node:timers/promises').setTimeout(TICK_MILLISECONDS + 1 - age);
}

/** A new file that is renamed to the path is no change, since the handle keeps the old one. */
export async function openFile(path: string): Promise<ByteSource> {
  const handle = await diskFor(path).fs.open(path, 'r');
  // A trip to the thread pool would cost as much as reading a row does.
  const status = (): BigIntStats => nodeProcess!.getBuiltinModule('node:fs').fstatSync(handle.fd, { bigint: true });
  const opened = status();
  await outwaitTick(opened);
  const reads = new Set<Promise<void>>();

  async function read(target: Uint8Array, position: number): Promise<void> {
    await readFully(handle, path, target, position);
    const { size, mtimeNs } = status();
    if (size === opened.size && mtimeNs === opened.mtimeNs) return;
    throw fileError('IO_ERROR', path, 'cannot read: it changed after it was opened; open it again once it is complete');
  }

  return {
    name: path,
    byteLength: Number(opened.size),
    readInto(target, position) {
      const reading = onDisk('read', path, () => read(target, position)).finally(() => reads.delete(reading));
      reads.add(reading);
      return reading;
    },
    close: () => Promise.allSettled(reads).then(() => handle.close()),
  };
}
