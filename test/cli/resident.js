/**
 * Runs the built command again and again in one process, which loads its modules and compiles its kernels only once.
 * Each message is a run, and is answered with what a process of its own would have given.
 */
import { pathToFileURL } from 'node:url';

const [, , main] = process.argv;
const home = process.cwd();
let runs = 0;

process.on('message', ({ folder, args }) => {
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    process[name].removeAllListeners('error').write = (text) => Boolean((output[name] += text));
  }
  process.chdir(folder);
  process.argv = [process.execPath, main, ...args];
  process.exitCode = undefined;
  // A run that failed has left one, to keep its status.
  process.removeAllListeners('exit');
  // A run has ended when nothing but the channel would keep the process alive.
  process.channel.unref();
  process.once('beforeExit', () => {
    process.channel.ref();
    // Windows cannot remove a folder that a process is in.
    process.chdir(home);
    process.send({ status: process.exitCode ?? 0, ...output });
  });
  // A new query has the entry point run again, and none of the modules that it imports.
  void import(`${pathToFileURL(main)}?${++runs}`);
});
