/** Damage for fuzz tests. FUZZ_ROUNDS=10000 tries more, and DEMITENSOR_TEST_SEED others. */
import type { Random } from '../support/random.js';
import { hex } from './tensors.js';

export const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 150);

const TOKENS = [
  ...[
    ...'{}[]()<>/,;:\'" \t\n\r\\-.e09',
    '\r\n',
    '""',
    '[]',
    '{}',
    'null',
    'NaN',
    'True',
    '1e999',
    '-1',
    '__proto__',
    '4294967296',
    '99999999999999999999',
  ].map((text) => Buffer.from(text)),
  ...['00', '01', '02', '7f', '80', 'ff', 'ffff', '00000000', 'ffffffff', 'ffffff7f', 'ffffffffffffffff'].map(hex),
];

/** Most edits keep the length, so that they get past the checks of a binary format's size. */
export function mutated(random: Random, original: Buffer) {
  let bytes = original;
  for (let edits = random.pick([1, 1, 2, 3]); edits > 0; edits--) {
    const [at, other] = [random.pick([130, Infinity]), Infinity].map((most) =>
      random.integer(0, Math.min(bytes.length, most)),
    );
    const piece = random.pick([
      random.pick(TOKENS),
      random.pick(TOKENS),
      random.bytes(1),
      bytes.subarray(other, other + 8),
      hex(''),
    ]);
    const end = at + random.pick([piece.length, piece.length, piece.length, piece.length, 0, 1, 5, bytes.length]);
    bytes = Buffer.concat([bytes.subarray(0, at), piece, bytes.subarray(end)]);
  }
  return bytes;
}

const ODD_VALUES = [
  null,
  true,
  0,
  -1,
  0.5,
  3,
  2 ** 31,
  1e300,
  '',
  'x',
  '__proto__',
  [],
  [[]],
  [null],
  {},
  { type: 'x' },
];

/** Still JSON, with one value somewhere in it left out or replaced. */
export function mutatedJson(random: Random, value: unknown): unknown {
  const keys = typeof value === 'object' && value !== null ? Object.keys(value) : [];
  if (keys.length === 0 || random.integer(0, 7) === 0) return random.pick([undefined, ...ODD_VALUES]);
  const key = random.pick(keys);
  return Object.assign(structuredClone(value)!, { [key]: mutatedJson(random, value![key]) });
}
