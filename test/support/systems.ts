/** Options for tests that need what only some systems have. */
export const WINDOWS = process.platform === 'win32';

export const posix = { skip: WINDOWS && 'needs the signals, shell, links or permissions of POSIX' };
export const linux = { skip: process.platform !== 'linux' && 'reads /proc' };
