/** Whatever a command prints arrives whole, or the command fails. */
import { writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Writable } from 'node:stream';

/** To a file, Node writes each piece with one call, and takes no notice if a full disk accepts only a part of it. */
function writeWhole(stream: Writable, descriptor: number): void {
  stream._write = (chunk: Uint8Array, _encoding, done) => {
    try {
      writeFileSync(descriptor, chunk);
    } catch (error) {
      return done(error as Error);
    }
    done();
  };
}

export function watchStandardStreams(fail: (message: string) => void): void {
  for (const [stream, name] of [
    [process.stdout, 'standard output'],
    [process.stderr, 'standard error'],
  ] as const) {
    const { fd } = stream;
    // Pipes and terminals are sockets.
    if (!((stream as Writable) instanceof Socket)) writeWhole(stream, fd);
    stream.on('error', (error: NodeJS.ErrnoException) => {
      // A reader that has seen enough, such as `head`, is no failure.
      if (error.code !== 'EPIPE') fail(`cannot write to ${name}: ${error.message}`);
    });
  }
}
