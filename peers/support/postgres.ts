/** A PostgreSQL server with pgvector, which listens only on a socket in a temporary folder. */
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { postgres } from '../../scripts/setup.js';

const NOBODY = 65534;

/** Gives a function that runs statements in psql, with `input` for `COPY … FROM STDIN`, and returns what it prints. */
export async function startPostgres() {
  const folder = mkdtempSync(join(tmpdir(), 'demitensor-'));
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(folder, NOBODY, NOBODY);
  // That user may be unable to reach the checkout, and an installation cannot be moved.
  const isInReach = !spawnSync(join(postgres(), 'bin/initdb'), ['--version'], { cwd: folder, ...user }).error;
  const prefix = isInReach ? postgres() : postgres(join(folder, 'postgres'));
  const [data, program] = [join(folder, 'data'), (name: string) => join(prefix, 'bin', name)];
  const env = { PGHOST: folder, PGUSER: 'test', PGDATABASE: 'postgres', PGCLIENTENCODING: 'UTF8', TZ: 'GMT' };
  const options = { cwd: folder, env, ...user };
  execFileSync(
    program('initdb'),
    ['-D', data, '-U', 'test', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'],
    options,
  );
  const settings = [
    '-D',
    data,
    '-k',
    folder,
    '-c',
    'listen_addresses=',
    '-c',
    'fsync=off',
    '-c',
    'log_min_messages=fatal',
  ];
  const server = spawn(program('postgres'), settings, { ...options, stdio: ['ignore', 'ignore', 'inherit'] });
  const ended = once(server, 'exit');
  after(async () => {
    server.kill('SIGINT');
    await ended;
    rmSync(folder, { recursive: true, force: true });
  });
  while (spawnSync(program('pg_isready'), options).status !== 0) {
    if (server.exitCode !== null) throw new Error('PostgreSQL did not start');
    await setTimeout(50);
  }
  const sql = (statements: string, input?: Uint8Array) =>
    execFileSync(program('psql'), ['-XAtq', '-v', 'ON_ERROR_STOP=1', '-c', statements], {
      ...options,
      input,
      encoding: 'utf8',
      maxBuffer: 1 << 26,
    }).trimEnd();
  sql('CREATE EXTENSION vector');
  return sql;
}
