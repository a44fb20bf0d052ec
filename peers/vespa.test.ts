/** Exchanges tensors with vespajlib, and feeds them to the document reader that a Vespa server runs. */
import assert from 'node:assert/strict';
import { after, describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { javaWithVespa } from '../scripts/vespa-jars.js';
import { quantize, randn, tensor } from '../src/index.js';
import { decodeBinary, encodeBinary, fromJson, parseLiteral, toJson, toLiteral } from '../src/interop/vespa/index.js';
import { saved } from '../test/io/tensors.js';
import { SEED, seeded } from '../test/support/random.js';
import { assertSame, cellsOf, dimensionsOf, hexOf, randomTensor } from '../test/vespa/support.js';
import { startPipe } from './support/pipe.js';

const [program, ...rest] = javaWithVespa(fileURLToPath(new URL('java/VespaPeer.java', import.meta.url)));
// In so short a run, the optimising compiler and a parallel collector cost more than they save.
const java = startPipe([program, '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', ...rest]);
after(java.stop);

async function ask(request: string, ...args: unknown[]) {
  const answer = await java.ask(request, ...args);
  assert.equal(answer.error, undefined, `${answer.error} for ${JSON.stringify(args).slice(0, 500)}`);
  return answer;
}

const base64 = (bytes: Uint8Array) => Buffer.from(bytes).toString('base64');
const bytesIn = ({ binary }) => new Uint8Array(Buffer.from(binary, 'base64'));
const decimal = (value: number) => (Object.is(value, -0) ? '-0.0' : String(value));
const vector = (values: Iterable<number>) => Array.from(values, (value, at) => [String(at), decimal(value)]);

const random = seeded(SEED);
const TENSORS = Array.from({ length: 150 }, () => randomTensor(random));
const FORMATS = ['short', 'long', 'hex'] as const;

describe('random tensors of every kind', () => {
  it('have the bytes that vespajlib writes for the same cells', async () => {
    for (const ours of TENSORS) {
      const cells = cellsOf(ours).map(([labels, value]) => [...labels, decimal(value)]);
      const theirs = bytesIn(await ask('build', ours.type, cells));
      const read = decodeBinary(theirs);
      assertSame(read, ours);
      // Java's sparse tensors have an order of their own.
      const sparse = dimensionsOf(ours.type).every(({ size }) => !size);
      assert.equal(hexOf(encodeBinary(sparse ? read : ours)), hexOf(theirs));
    }
  });

  it('are read from our bytes, and come back as bytes, a literal and every form of JSON', async () => {
    for (const ours of TENSORS) {
      const answer = await ask('write', base64(encodeBinary(ours)));
      assertSame(decodeBinary(bytesIn(answer)), ours);
      assertSame(parseLiteral(answer.literal), ours);
      const hasHex = dimensionsOf(ours.type).some(({ size }) => size) || ours.type.endsWith('()');
      for (const [form, text] of Object.entries(answer.json as Record<string, string>)) {
        const read = fromJson(JSON.parse(text), form.endsWith('value') ? { type: ours.type } : {});
        const lossless = hasHex && form.startsWith('hex');
        assertSame(read, ours, (value) => (lossless || Number.isFinite(value) ? value : NaN));
      }
    }
  });

  it('are read from our literals, and from our JSON as a query input and as a feed', async () => {
    for (const ours of TENSORS) {
      for (const format of FORMATS) {
        const json = toJson(ours, { format });
        const feed = JSON.stringify([{ put: 'id:test:doc::1', fields: { field: json } }]);
        for (const answer of [
          await ask('literal', toLiteral(ours, { format })),
          await ask('json', ours.type, JSON.stringify(json)),
          (await ask('feed', ours.type, 'field', feed)).documents[0],
        ]) {
          assertSame(decodeBinary(bytesIn(answer)), ours);
        }
      }
    }
  });
});

describe('vespajlib', () => {
  it('writes the same bytes for a dimension and a list of labels past 2^16', async () => {
    const values = randn([70_000], { seed: 1 });
    const labels = Array.from({ length: values.size }, (_, at) => [`ø${at}`]);
    for (const ours of [
      { type: 'tensor<float>(x[70000])', labels: [], values },
      { type: 'tensor<float>(k{},x[1])', labels, values },
    ]) {
      const cells = cellsOf(ours).map(([address, value]) => [...address, decimal(value)]);
      assert.equal((await ask('build', ours.type, cells)).binary, base64(encodeBinary(ours)));
    }
  });

  it('narrows doubles to the bfloat16 of toward-zero', async () => {
    const edges = [0.9999999999, 1e39, -1e39, 3.4028234663852886e38, 1e-41, 1e-46, -0, NaN, Infinity];
    const values = [...edges, ...randn([2000], { seed: 2, dtype: 'float64' }).pow(9).toFloat64Array()];
    const type = `tensor<bfloat16>(x[${values.length}])`;
    const ours = encodeBinary(tensor(values, { dtype: 'float64' }), { type, rounding: 'toward-zero' });
    assert.equal(hexOf(ours), hexOf(bytesIn(await ask('build', type, vector(values)))));
  });

  it('packs bits as we do', async () => {
    for (const length of [1, 7, 8, 9, 384, 1001]) {
      const [labels, values] = [[['a'], ['b']], randn([2, length], { seed: length }).round()];
      const theirs = await ask(
        'packBits',
        base64(encodeBinary({ type: `tensor<float>(k{},x[${length}])`, labels, values })),
      );
      for (const bitOrder of ['big', 'little'] as const) {
        const type = `tensor<int8>(k{},x[${Math.ceil(length / 8)}])`;
        const ours = encodeBinary({ type, labels, values: quantize(values, 'binary', { bitOrder }) });
        assertSame(decodeBinary(ours), decodeBinary(bytesIn(theirs)));
      }
    }
  });

  it('reads literals with unsorted or unbound dimensions, and hard decimals, as we do', async () => {
    for (const literal of [
      'tensor(y[2],x[3]):[[1,2,3],[4,5,6]]',
      'tensor<int8>(y[2],x[3]):010203040506',
      'tensor<int8>(z[2],b{},x[3],a{}):{p:{q:[[1,2,3],[4,5,6]],r:010203040506}}',
      'tensor(x[],y[]):[[1,2,3],[4,5,6]]',
      'tensor(x[]):{0:17,1:42}',
      '{{k:a,j:b}:1}',
      'tensor<float>(x[2]):[7.038531e-26,1.0000000596046447753906250000001]',
    ]) {
      assertSame(parseLiteral(literal), decodeBinary(bytesIn(await ask('literal', literal))));
    }
  });

  for (const [type, json, theirs] of [
    ['tensor<int8>(x[3])', '[1.9,128,300]', [1, -128, 44]],
    ['tensor<float>(x[3])', '[1,2]', [1, 2, 0]],
    ['tensor<bfloat16>(x[2])', '"3F80"', [63, -128]],
    ['tensor<bfloat16>(x[1])', '"3F80C000"', [1]],
  ] as const) {
    it(`reads ${json} as the ${type} [${theirs}], which we refuse`, async () => {
      assert.deepEqual(decodeBinary(bytesIn(await ask('json', type, json))).values.toArray(), theirs);
      assert.throws(() => fromJson(json, { type }), { name: 'DemitensorError' });
    });
  }
});

describe("Vespa's feed reader", () => {
  const [values, vespaType] = [randn([3, 2, 4], { seed: 3, dtype: 'bfloat16' }), 'tensor<bfloat16>(t{},x[4])'];
  const options = { format: 'json', vespaType, vespaField: 'e', vespaId: 'id:test:doc::' };

  it('takes the feeds that we write', async () => {
    const ids = ['a b', '日本語\t"😀"', 7];
    for (const vespaFormat of FORMATS) {
      for (const kind of [{}, { vespaUpdate: true }, { vespaPut: true }]) {
        const feed = await saved(values, { ...options, ids, vespaFormat, ...kind });
        const { documents } = await ask('feed', vespaType, 'e', feed.toString());
        assert.deepEqual(
          documents.map(({ id }) => id),
          ids.map((id) => options.vespaId + id),
        );
        assert.equal(documents[0].creates, !('vespaUpdate' in kind));
        values.split(3).forEach((row, at) => {
          assertSame(decodeBinary(bytesIn(documents[at])), { type: vespaType, labels: [['0'], ['1']], values: row });
        });
      }
    }
  });

  it('refuses the document ids that we refuse', async () => {
    const characters = [0, 9, 10, 11, 0x1f, 0x7f, 0x85, 0xfdd0, 0xfddf, 0xfde0, 0xfffd, 0xfffe, 0x1ffff, 0x10fffd];
    for (const id of [
      ...characters.map((code) => `id:a:doc::x${String.fromCodePoint(code)}`),
      ...['id::doc::x', 'id:a:doc:x', 'doc:a:doc::x', 'id:a:doc:n=1:x', 'id:a:doc:n=z:x', 'id:a:doc:g=z:x:y'],
      ...['id:a:doc:g=:x', 'id:a:doc:k=1:x'],
    ]) {
      const { error } = await java.ask('feed', vespaType, 'e', JSON.stringify([{ put: id, fields: { e: {} } }]));
      const writing = saved(values.slice(0, 1), { ...options, vespaId: undefined, ids: [id] });
      await (error ? assert.rejects(writing, /document id/, id) : writing);
    }
  });
});
