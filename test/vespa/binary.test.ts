import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import { fromBytes, tensor, zeros } from '../../src/index.js';
import { decodeBinary, encodeBinary, fromJson, parseLiteral, toJson } from '../../src/interop/vespa/index.js';
import { onEachBackend } from '../support/backends.js';
import { seeded } from '../support/random.js';
import { assertSame, bytesOf, CELLS, cellsOf, dimensionsOf, hexOf, plain, refuses } from './support.js';

const VECTORS = new URL('../../../shared/vectors/vespa/', import.meta.url);
const vector = (name: string) => readFileSync(new URL(name, VECTORS));

describe("Vespa's own test vectors", { skip: !existsSync(VECTORS) && '../shared/vectors/vespa is absent' }, () => {
  it('decodes all 164 encodings, and writes one of those listed for each tensor', () => {
    const lines = vector('test_spec.json').toString().trim().split('\n').slice(0, -1);
    let encodings = 0;
    for (const { tensor: expected, binary } of lines.map((line) => JSON.parse(line))) {
      const names = dimensionsOf(expected.type).map(({ name }) => name);
      const cells = expected.cells.map(({ address, value }) => [names.map((name) => String(address[name])), value]);
      for (const hex of binary) {
        const decoded = decodeBinary(bytesOf(hex));
        assert.equal(decoded.type, expected.type === 'double' ? 'tensor()' : expected.type);
        assert.deepEqual(cellsOf(decoded).sort(), cells.sort(), hex);
        assert.ok(binary.includes(`0x${hexOf(encodeBinary(decoded))}`), hex);
        encodings++;
      }
      assert.ok(binary.includes(`0x${hexOf(encodeBinary(fromJson(expected)))}`), expected.type);
    }
    assert.equal(encodings, 164);
  });

  it("reads a constant file, and keeps the order of C++'s and of Java's blocks", () => {
    assertSame(decodeBinary(vector('dense.tbf')), parseLiteral('tensor(x[2],y[2]):[[1,2],[3,4]]'));
    const expected = parseLiteral('{{dimX:a,dimY:bb}:2,{dimX:ccc,dimY:dddd}:3,{dimX:e,dimY:ff}:5}');
    for (const language of ['cpp', 'java']) {
      const bytes = vector(`multi_cell_tensor__${language}`).subarray(51);
      assertSame(decodeBinary(bytes), expected);
      assert.equal(hexOf(encodeBinary(decodeBinary(bytes))), hexOf(bytes));
    }
  });
});

describe('the binary format', () => {
  for (const [type, labels, values, hex] of [
    ['tensor<bfloat16>(x[3])', [], [1, 2, 3], '06 02 01 0178 03 3F80 4000 4040'],
    ['tensor<int8>(x{})', [['a'], ['b']], [1, -1], '05 03 01 0178 02 0161 01 0162 FF'],
    ['tensor<bfloat16>(cat{},x[2])', [['a']], [[1, -2]], '07 02 01 03636174 01 0178 02 01 0161 3F80 C000'],
    ['tensor<int8>(x[10],y{})', [], [], '07 03 01 0179 01 0178 0A 00'],
    ['tensor(x{})', [], [], '01 01 0178 00'],
    ['tensor()', [], 42, '02 00 4045000000000000'],
    ['tensor<float>()', [], 42, '06 01 00 42280000'],
    ['tensor<int8>(x[128])', [], new Array(128).fill(-128), `06 03 01 0178 80000080 ${'80'.repeat(128)}`],
    ['tensor<int8>(x{})', [['\ufeffé'], ['']], [1, 2], '05 03 01 0178 02 05EFBBBFC3A9 01 00 02'],
  ] as [string, string[][], number[], string][]) {
    it(`writes and reads ${type} as ${hex.slice(0, 40)}`, () => {
      assert.deepEqual(encodeBinary({ type, labels, values: tensor(values) }), bytesOf(hex));
      assert.deepEqual(plain(decodeBinary(bytesOf(hex))), { type, labels, values });
    });
  }

  it('reads long counts of small values, from any view, into memory of its own', () => {
    const bytes = bytesOf('FF 80000006 80000003 80000001 8000000178 80000002 05FB FF');
    const decoded = decodeBinary(new DataView(bytes.buffer, 1, bytes.length - 2));
    bytes.fill(0);
    assert.deepEqual(plain(decoded), { type: 'tensor<int8>(x[2])', labels: [], values: [5, -5] });
  });

  it('lists the legal cell types', () => {
    const legal = /no cell type 4; the legal ones are double \(0\), float \(1\), bfloat16 \(2\), int8 \(3\)$/;
    refuses(() => decodeBinary(bytesOf('06 04 01 0178 01 3C00')), 'INVALID_DTYPE', legal);
  });

  for (const [what, hex, code, message] of [
    ['nothing', '', 'INVALID_ARGUMENT', /cut short/],
    ['text', '7B7D', 'INVALID_ARGUMENT', /not a Vespa tensor/],
    ['missing cells', '06 03 01 0178 02 01', 'INVALID_ARGUMENT', /cut short: there are 7 bytes.* end at 8/],
    ['trailing bytes', '06 03 01 0178 01 01 00', 'INVALID_ARGUMENT', /followed by 1 more/],
    ['unsorted dimensions', '06 03 02 0179 01 0178 01 01', 'INVALID_ARGUMENT', /\["y", "x"\] must be .* sorted/],
    ['a name used twice', '07 03 01 0178 01 0178 01 00', 'INVALID_ARGUMENT', /"x" twice/],
    ['a size of 0', '02 01 0178 00', 'INVALID_SHAPE', /size from 1/],
    ['a repeated label', '05 03 01 0178 02 0161 01 0161 02', 'INVALID_ARGUMENT', /\["a"\] come twice/],
    ['a label that is not UTF-8', '05 03 01 0178 01 01FF 01', 'INVALID_ARGUMENT', /not UTF-8/],
    ['a scalar of two values', '05 03 00 02 01 02', 'INVALID_ARGUMENT', /one value/],
    ['2^31 cells that are not there', '02 01 0178 FFFFFFFF', 'INVALID_ARGUMENT', /cut short/],
    ['2^31 blocks that are not there', '01 01 0178 FFFFFFFF', 'INVALID_ARGUMENT', /cut short/],
    ['2^62 cells', '02 02 0178 FFFFFFFF 0179 FFFFFFFF', 'TOO_LARGE', /2\^46/],
    ['2^31 dimensions', '02 FFFFFFFF', 'TOO_LARGE', /32 dimensions/],
  ] as const) {
    it(`refuses ${what}`, () => refuses(() => decodeBinary(bytesOf(hex)), code, message));
  }

  it('refuses a buffer that has gone', () => {
    const values = zeros([4], { dtype: 'int8' });
    structuredClone(values.data.buffer, { transfer: [values.data.buffer as ArrayBuffer] });
    refuses(() => encodeBinary(values, { type: 'tensor<int8>(x[4])' }), 'BUFFER_GONE', /^encodeBinary/);
  });
});

onEachBackend('big-endian cells', () => {
  const random = seeded(1);
  const lengths = [...Array.from({ length: 70 }, (_, at) => at + 1), 200_003];

  for (const [cell, { dtype, bytes }] of Object.entries(CELLS)) {
    it(`keep every bit of ${cell} in binary and hex, at every length`, () => {
      for (const length of lengths) {
        const [type, little] = [`tensor<${cell}>(x[${length}])`, random.bytes(length * bytes)];
        const big = Buffer.from(little);
        if (bytes > 1) big[`swap${8 * bytes}`]();
        const values = fromBytes(little, { dtype });
        const binary = encodeBinary(values, { type });
        assert.ok(big.equals(binary.subarray(-big.length)));
        assert.equal(toJson(values, { type, format: 'hex' }).values, hexOf(big));
        for (const read of [
          decodeBinary(binary),
          fromJson(hexOf(big), { type }),
          fromJson(big.toString('hex'), { type }),
        ]) {
          assert.deepEqual(read.values.toBytes(), little);
        }
      }
    });
  }

  it('are read from hex digits and no other character, wherever it stands', () => {
    for (let code = 0; code < 300; code++) {
      const [character, length] = [String.fromCharCode(code), code === 71 ? 200_003 : random.integer(1, 70)];
      for (const at of [1, random.integer(1, 2 * length - 1), 2 * length - 1]) {
        const values = '0'.repeat(at) + character.padEnd(2 * length - at, '0');
        const read = () => fromJson({ values }, { type: `tensor<int8>(x[${length}])` });
        if ('0123456789abcdefABCDEF'.includes(character)) assert.deepEqual(read().values.toBytes(), bytesOf(values));
        else refuses(read, 'INVALID_ARGUMENT', new RegExp(`at position ${at}, which is not a hex digit`));
      }
    }
  });
});
