import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { DemitensorError } from '../../src/index.js';
import { load, open } from '../../src/io/index.js';
import { seeded } from '../support/random.js';
import { build, bytesOf, folderWith, withHeader } from './files.js';

const entry = (start: number, end: number, fields = {}) => ({
  dtype: 'U8',
  shape: [end - start],
  data_offsets: [start, end],
  ...fields,
});
const file = (header: object | string, dataBytes = 0) => withHeader(header, new Uint8Array(dataBytes));
const one = (fields: object) => file({ w: entry(0, 4, fields) }, 4);
const declaring = (length: bigint) => Buffer.concat([bytesOf(BigUint64Array.of(length)), Buffer.from('{}')]);
const ENTRY = JSON.stringify(entry(0, 1));
const LONG_NAME = `${'model.layers.'.repeat(8)}weight`;

const CASES: Record<string, [title: string, bytes: Uint8Array | string, message: RegExp][]> = {
  INVALID_FILE: [
    ['an empty file', '', /is empty/],
    ['a cut length', 'abc', /truncated: it has 3 bytes/],
    ['a file of zeros', new Uint8Array(100), /empty header/],
    ['a cut header', declaring(50n), /truncated: the header takes 50 bytes, and only 2/],
    ['cut data', file({ a: entry(0, 4), b: entry(4, 8), c: entry(8, 9) }, 6), /"b" runs past.*truncated: 3 bytes/],
    ['a huge tensor with no data', file({ [LONG_NAME]: entry(0, 2 ** 45) }), /layers.weight" runs past/],
    ['trailing bytes', file({ a: entry(0, 4) }, 6), /2 trailing bytes after the last tensor, "a"/],
    ['an overlap', file({ a: entry(0, 4), b: entry(3, 6) }, 6), /"b" overlaps tensor "a"/],
    ['shared bytes', file({ a: entry(0, 4), b: entry(0, 4) }, 4), /"b" overlaps tensor "a"/],
    ['an empty tensor inside another', file({ a: entry(0, 4), b: entry(2, 2) }, 4), /"b" overlaps/],
    ['a hole', file({ a: entry(0, 2), b: entry(4, 6) }, 6), /"b" follows a gap of 2 bytes/],
    ['a hole at the start', file({ a: entry(1, 2) }, 2), /"a" follows a gap/],
    ['a repeated name', file(`{"a":${ENTRY},"\\u0061":${ENTRY}}`, 1), /has "a" twice/],
    ['a repeated field', file(`{"a":{"dtype":"I8",${ENTRY.slice(1)}}`, 1), /"dtype" twice in "a"/],
    ['a size that the shape belies', one({ dtype: 'F32' }), /"w" is F32 of shape \[4\], which takes 16 bytes.*span 4/],
    ['the same in C64', one({ dtype: 'C64' }), /takes 32 bytes/],
    ['F4 that ends inside a byte', one({ dtype: 'F4', shape: [7] }), /3.5 bytes/],
    ['no dtype', one({ dtype: undefined }), /"w" must have a dtype/],
    ['a dtype in our spelling', one({ dtype: 'uint8' }), /"w" must have a dtype/],
    ['negative sizes', one({ shape: [-2, -2] }), /"w" must have a shape/],
    ['fractional sizes', one({ shape: [0.5, 8] }), /"w" must have a shape/],
    ['reversed offsets', one({ data_offsets: [4, 0] }), /"w" must have data_offsets/],
    ['inexact offsets', one({ data_offsets: [2 ** 60, 2 ** 60] }), /"w" must have data_offsets/],
    ['an entry that is no object', file({ w: [1] }), /"w" must have a dtype, a shape/],
    ['metadata that is no string', file({ __metadata__: { step: 1 } }), /metadata "step" must be a string/],
    ['a header that is no object', file('[]'), /not a JSON object/],
    ['a header that is no JSON', file('{"a":\n\x1b[2J'), /not valid JSON/],
    ['a header that is no UTF-8', withHeader(Buffer.from('{"\xff":1}', 'latin1')), /not UTF-8/],
  ],
  TOO_LARGE: [
    ['a header over the limit', declaring(100_000_001n), /100000001 bytes, over the limit of 100000000/],
    ['a length past 2^53', declaring(2n ** 64n - 1n), /18446744073709551615 bytes/],
    ['a product that overflows', one({ shape: [2 ** 32, 2 ** 32, 0] }), /"w": shape .* over the limit/],
    ['too many axes', one({ shape: Array(33).fill(1) }), /"w".*32 axes/],
    ['deep nesting', file(`{"a":${'['.repeat(1e6)}`), /64 levels/],
    ['too many values', file(`{"a":[${'0,'.repeat(5e6)}0]}`), /5000000 values/],
  ],
  UNSUPPORTED_FORMAT: [
    ['a Git LFS pointer', 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n', /git lfs pull/],
    ['a bare pickle', Buffer.from('80028a0a6cfc9c46f9206aa85019', 'hex'), /pickle/],
    ['a web page', '\n<!DOCTYPE html><html>', /web page/],
    ['an index with no map', '{"total_size": 384}', /no "weight_map"/],
  ],
};

for (const [code, cases] of Object.entries(CASES)) {
  for (const [title, bytes, message] of cases) {
    it(`refuses ${title}, in one line that names the file`, async () => {
      const path = join(folderWith({ 'm.safetensors': bytes }), 'm.safetensors');
      await assert.rejects(open(path), (error: DemitensorError) => {
        assert.equal(error.code, code);
        assert.ok(error.message.startsWith(`${path}: `));
        assert.match(error.message, message);
        assert.doesNotMatch(error.message, /\p{Cc}/u);
        return true;
      });
    });
  }
}

const SAMPLE = build(
  [
    ['a', 'F16', [2, 2], new Uint8Array(8)],
    ['b', 'F4', [2], new Uint8Array(1)],
  ],
  { k: 'v' },
);

it('refuses a file cut at any length', async () => {
  for (let length = 0; length < SAMPLE.length; length++) {
    await assert.rejects(load(SAMPLE.subarray(0, length)), { code: 'INVALID_FILE' });
  }
});

it('gives a result or a typed error whatever bytes change', async () => {
  const random = seeded(3);
  const outcomes = new Set();
  for (let trial = 0; trial < 4000; trial++) {
    const bytes = Buffer.from(SAMPLE);
    for (let edits = random.integer(1, 3); edits > 0; edits--) {
      bytes[random.integer(0, bytes.length - 1)] = random.pick([random.uint32(), ...Buffer.from('{}[]",:\\-.e019')]);
    }
    outcomes.add(
      await load(bytes).then(
        () => 'loaded',
        (error) => (error instanceof DemitensorError ? error.code : error),
      ),
    );
  }
  for (const rare of ['UNSUPPORTED_FORMAT', 'UNSUPPORTED_DTYPE']) outcomes.delete(rare);
  assert.deepEqual(outcomes, new Set(['loaded', 'INVALID_FILE', 'TOO_LARGE']));
});
