/**
 * Lets one writer have a folder. Each that wants it makes an empty file, its claim, and has it if there is then no other.
 * A claim's name says whose it is, so a dead process's is removed at once; a lock that only times out would make it wait.
 */
import { isWorkerThread, nodeProcess } from '../../core/host.js';
import { inBackground } from '../waiting.js';
import { diskFor, onDisk } from './disk.js';

interface Claim {
  /** Where `pid` means this process: a machine since it booted, or a container. */
  readonly system: string;
  /** The folder's inode, which shows a claim that was copied along with it. */
  readonly folder: string;
  readonly pid: string;
  /** When the process started, which shows a reused `pid`. */
  readonly start: string;
}

export interface Lock {
  /** False if another writer has taken over. */
  isKept(): Promise<boolean>;
  release(): Promise<void>;
}

const CLAIM = /^writer-(?<system>[\da-f]{8})-(?<folder>\d+)-(?<pid>\d{1,10})-(?<start>\d+)-[\da-f]{8}\.lock$/;
const UNKNOWN = '0';
/** A writer whose process cannot be seen shows that it lives by touching its claim. */
const [BEAT_MILLISECONDS, SILENCE_MILLISECONDS, POLL_MILLISECONDS] = [1000, 10_000, 50];

function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  const timers = nodeProcess!.getBuiltinModule('node:timers/promises');
  return timers.setTimeout(milliseconds).then(() => signal?.throwIfAborted());
}

/** When a process started, if the system tells; `undefined` if it has ended. */
async function startOf(pid: string): Promise<string | undefined> {
  // qemu, which runs containers of another processor, makes up a process's own `/proc/PID/stat`, with another time.
  const path = `/proc/${pid}/task/${pid}/stat`;
  const status = await diskFor(path)
    .fs.readFile(path, 'latin1')
    .catch(() => undefined);
  if (status) {
    const [state, ...fields] = status.slice(status.lastIndexOf(')') + 2).split(' ');
    return state === 'Z' ? undefined : fields[18];
  }
  try {
    // Signal 0 is not sent. It only asks whether the process exists.
    nodeProcess!.kill(Number(pid), 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ESRCH') return undefined;
  }
  return UNKNOWN;
}

async function ownClaim(folder: string): Promise<Claim> {
  const { fs } = diskFor(folder);
  const { pid, getBuiltinModule } = nodeProcess!;
  const onLinux = [fs.readFile('/proc/sys/kernel/random/boot_id', 'latin1'), fs.readlink('/proc/self/ns/pid')];
  const facts = await Promise.all(onLinux.map((fact) => fact.catch(() => '')));
  const hash = getBuiltinModule('node:crypto').createHash('sha256');
  return {
    system: hash
      .update([getBuiltinModule('node:os').hostname(), ...facts].join())
      .digest('hex')
      .slice(0, 8),
    folder: `${BigInt.asUintN(64, (await fs.stat(folder, { bigint: true })).ino)}`,
    pid: `${pid}`,
    // A Worker can end while its process goes on.
    start: (!isWorkerThread() && (await startOf(`${pid}`))) || UNKNOWN,
  };
}

async function isBeating(path: string, signal?: AbortSignal): Promise<boolean> {
  const touchedAt = async (): Promise<number | undefined> =>
    (await diskFor(path).fs.stat(path).catch(unlessMissing))?.mtimeMs;
  const first = await touchedAt();
  const deadline = Math.min(first ?? 0, Date.now()) + SILENCE_MILLISECONDS;
  while (Date.now() < deadline) {
    await pause(POLL_MILLISECONDS, signal);
    const latest = await touchedAt();
    if (latest !== first) return latest !== undefined;
  }
  return false;
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code === 'ENOENT') return undefined;
  throw error;
}

function isThere(path: string): Promise<boolean> {
  return onDisk('write', path, () => diskFor(path).fs.stat(path).catch(unlessMissing)).then(Boolean);
}

async function isHeld(path: string, other: Claim, own: Claim, signal?: AbortSignal): Promise<boolean> {
  if (other.system !== own.system) return isBeating(path, signal);
  const start = other.folder === own.folder ? await startOf(other.pid) : undefined;
  if (start === undefined) return false;
  return start === UNKNOWN || other.start === UNKNOWN ? isBeating(path, signal) : start === other.start;
}

function holding(folder: string, path: string): Lock {
  const { fs } = diskFor(path);
  const beat = setInterval(() => void inBackground(fs.utimes(path, new Date(), new Date())), BEAT_MILLISECONDS);
  (beat as Partial<NodeJS.Timeout>).unref?.();
  return {
    isKept: () => isThere(path),
    release() {
      clearInterval(beat);
      return onDisk('write', folder, () => fs.rm(path, { force: true }));
    },
  };
}

/** While another has the folder, this waits, or throws what `refusal` makes of the other's description. */
export async function lockFolder(
  folder: string,
  signal?: AbortSignal,
  refusal?: (owner: string) => Error,
): Promise<Lock> {
  const { fs, paths } = diskFor(folder);
  const onFolder = <T>(calls: () => Promise<T>): Promise<T> => onDisk('write', folder, calls);
  const own = await onFolder(() => ownClaim(folder));
  for (;;) {
    // No name is used twice, so a claim that has been found gone or dead can be removed at any later time.
    const name = `writer-${own.system}-${own.folder}-${own.pid}-${own.start}-${crypto.randomUUID().slice(0, 8)}.lock`;
    const path = paths.join(folder, name);
    const rivals = async (): Promise<string[]> =>
      (await onFolder(() => fs.readdir(folder))).filter((each) => each !== name && CLAIM.test(each));
    for (const rival of await rivals()) {
      const other = CLAIM.exec(rival)!.groups as unknown as Claim;
      const rivalPath = paths.join(folder, rival);
      while ((await isThere(rivalPath)) && (await isHeld(rivalPath, other, own, signal))) {
        if (refusal)
          throw refusal(`process ${other.pid}${other.system === own.system ? '' : ' of another machine or container'}`);
        await pause(POLL_MILLISECONDS, signal);
      }
      await onFolder(() => fs.rm(rivalPath, { force: true }));
    }
    await onFolder(() => fs.writeFile(path, ''));
    const lock = holding(folder, path);
    const others = await rivals().catch((error) => lock.release().then(() => Promise.reject(error)));
    if (others.length === 0) return lock;
    // Two came at once. Both step back, for different times.
    await lock.release();
    await pause(Math.random() * POLL_MILLISECONDS, signal);
  }
}
