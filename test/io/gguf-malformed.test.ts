import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { DemitensorError } from '../../src/index.js';
import { open } from '../../src/io/index.js';
import { seeded } from '../support/random.js';
import { folderWith, writeSparse } from './files.js';
import { saved } from './tensors.js';
import * as gguf from './gguf-files.js';
import { buildGguf, list, number, string, u32, u64, uint32, type Raw, type Value } from './gguf-files.js';

const valued = (value: Value, key = 'k') => buildGguf([[key, value]]);
const holding = (...tensors: Raw[]) => buildGguf([], tensors);
const some = new Uint8Array(64);
const start = (tensors: number | bigint, keys: number | bigint) =>
  Buffer.concat([Buffer.from('GGUF'), u32(3), u64(tensors), u64(keys)]);
const nested = (levels: number): Value => list(9, levels > 1 ? [nested(levels - 1)] : []);

const CASES: Record<string, [title: string, bytes: Buffer, message: RegExp][]> = {
  INVALID_FILE: [
    ['more tensors than bytes', start(2n ** 63n, 0), /the header runs past the end/],
    ['a string longer than the file', valued([8, u64(2n ** 64n - 1n)]), /key "k" runs past the end/],
    ['a list longer than the file', valued(list(6, [], 2n ** 40n)), /key "k" runs past the end/],
    ['an unknown type of value', valued([13, some]), /key "k" has the unknown type 13/],
    ['a boolean of 2', valued(gguf.bool(2)), /neither 0 nor 1/],
    [
      'a repeated key',
      buildGguf([
        ['a\n', uint32(1)],
        ['a\n', uint32(1)],
      ]),
      /key "a\\n" appears twice/,
    ],
    ['a repeated tensor', holding(['w', 0, [1], some], ['w', 0, [1], some]), /tensor "w" appears twice/],
    ['an alignment of 0', valued(uint32(0), 'general.alignment'), /power of two.*not 0$/],
    ['an alignment of 24', valued(uint32(24), 'general.alignment'), /power of two.*not 24$/],
    ['an alignment in float32', valued(number(Float32Array.of(32)), 'general.alignment'), /another type/],
    ['a misaligned tensor', holding(['w', 0, [1], some, 4]), /"w" has the offset 4.*alignment, 32/],
    ['overlapping tensors', holding(['a', 0, [9], some], ['b', 0, [1], some, 32]), /"a" overlaps tensor "b"/],
    ['an offset past 4 GiB', holding(['w', 0, [1], some, 2 ** 32]), /"w" runs past the end/],
    ['rows that end inside a block', holding(['w', gguf.Q4_0, [2, 16], some]), /"w" is q4_0.*blocks of 32/],
  ],
  TOO_LARGE: [
    ['a negative size', holding(['w', 0, [2n ** 64n - 1n], some]), /"w".*2\^46/],
    ['too many axes', holding(['w', 0, Array(33).fill(1), some]), /"w".*32 axes/],
    ['deep nesting', valued(nested(65)), /64 levels/],
    ['too many parts', buildGguf(gguf.splitKeys(0, 1001, 0)), /1001 parts/],
  ],
  UNSUPPORTED_FORMAT: [
    ['version 1', buildGguf([], [], { version: 1 }), /version 1; only 2 and 3/],
    ['version 4', buildGguf([], [], { version: 4 }), /version 4/],
    ['big-endian GGUF', buildGguf([], [], { version: 0x03000000 }), /big-endian/],
  ],
};

for (const [code, cases] of Object.entries(CASES)) {
  for (const [title, bytes, message] of cases) {
    it(`refuses ${title}`, () => assert.rejects(open(bytes), { code, message }));
  }
}

it('refuses counts past the limits, though the file is long enough for them', async () => {
  const headers: [Buffer, RegExp][] = [
    [start(500_001, 0), /500000 keys/],
    [valued(list(9, [], 500_000)), /500000 keys, lists/],
    [valued(list(8, [], 5_000_001)), /5000000 strings/],
    [valued(list(0, [], 100_000_000)), /100000000 bytes/],
  ];
  for (const [header, message] of headers) {
    await assert.rejects(open(writeSparse(join(folderWith(), 'm'), header, 2 ** 30)), { code: 'TOO_LARGE', message });
  }
  await (await open(valued(nested(64)))).close();
});

const SAMPLE = buildGguf(
  [['general.alignment', uint32(8)], ...gguf.AWKWARD_KEYS.slice(-8), ['s', string('abc')]],
  [
    ['q', gguf.Q8_0, [1, 32], gguf.q8Block(0)],
    ['new', 77, [3], new Uint8Array(8)],
    ['x', gguf.F16, [2, 2], new Uint8Array(8)],
  ],
  { alignment: 8 },
);

it('refuses a file cut at any length', async () => {
  for (let length = 4; length < SAMPLE.length; length++) {
    await assert.rejects(open(SAMPLE.subarray(0, length)), {
      code: 'INVALID_FILE',
      message: /^the buffer: .*truncated/,
    });
  }
});

it('gives a typed error, or a file that it can write and read again, whatever bytes change', async () => {
  const random = seeded(4);
  const outcomes = new Set();
  const rewritten = async (bytes: Buffer) => saved((await open(bytes)).entries, { format: 'gguf' });
  for (let trial = 0; trial < 2000; trial++) {
    const bytes = Buffer.from(SAMPLE);
    for (let edits = random.integer(1, 3); edits > 0; edits--) {
      bytes[random.integer(4, bytes.length - 1)] = random.pick([random.uint32(), random.integer(0, 13), 0, 0xff]);
    }
    const once = await rewritten(bytes).catch((error) => {
      assert.ok(error instanceof DemitensorError, error);
      assert.doesNotMatch(error.message, /[\p{Cc}\p{Cs}]/u);
      outcomes.add(error.code);
    });
    if (once) outcomes.add((await rewritten(once)).equals(once) ? 'stable' : bytes);
  }
  assert.deepEqual(outcomes, new Set(['stable', 'INVALID_FILE', 'TOO_LARGE', 'UNSUPPORTED_FORMAT']));
});
