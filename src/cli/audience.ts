import type { Audience } from '../core/audience.js';

/** Each flag has its option's name. */
export const COMMAND_USERS: Audience = {
  kind: 'command',
  option(name, value) {
    const flag = name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
    if (value === false) return `--no-${flag}`;
    return value === undefined || value === true ? `--${flag}` : `--${flag} ${value}`;
  },
};
