/** What stays in Wasm memory between calls. Each case has a process of its own. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { ENTRY, run } from '../support/script.js';

/** `copied` counts the bytes that go into or out of a Wasm memory while its body runs, and `held` is their size. */
const WATCHING = `const memories = [];
  WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(options) { super(options); memories.push(this); }
  };
  const held = () => memories.reduce((total, { buffer }) => total + buffer.byteLength, 0);
  function copied(body) {
    const { set } = Uint8Array.prototype;
    let bytes = 0;
    Uint8Array.prototype.set = function (from, at) { bytes += from.length; set.call(this, from, at); };
    body();
    delete Uint8Array.prototype.set;
    return bytes;
  }
  const collect = async () => { for (const _ of [1, 2, 3]) { gc(); await new Promise((go) => setTimeout(go, 1)); } };
  const same = (left, right) => Buffer.compare(left.toBytes(), right.toBytes()) === 0;`;

const onWasm = (script: string, threads = 1) =>
  run(`${WATCHING} ${script}`, ['--expose-gc'], { DEMITENSOR_BACKEND: 'wasm', DEMITENSOR_THREADS: `${threads}` });

const MEGABYTE = 1 << 20;

for (const threads of [1, 3]) {
  it(`a compiled call on ${threads} threads copies neither prepared weights nor intermediates`, () => {
    const results = onWasm(
      `const x = d.randn([64, 32], { seed: 1 });
      const results = [];
      for (const dtype of ['float32', 'q4_0']) {
        const weights = [[8192, 32], [32, 8192]]
          .map((shape, seed) => d.randn(shape, { seed }))
          .map((weight) => (dtype === 'float32' ? weight : d.quantize(weight, dtype)));
        const model = (x, [up, down]) => d.linear(d.linear(x, up).softmax(), down);
        const [compiled, prepared] = [d.compile(model), weights.map(d.prepare)];
        const agree = [weights, prepared, weights, prepared].every((each) => same(compiled(x, each), model(x, weights)));
        const later = same(await d.compileAsync(model)(x, prepared), model(x, weights));
        results.push([agree && later, copied(() => compiled(x, prepared)), copied(() => model(x, weights))]);
      }
      print(results);`,
      threads,
    );
    for (const [agree, compiled, eager] of results) {
      assert.ok(agree);
      // One intermediate has 2 MB. What is left is the input, the result and the code for helpers.
      assert.ok(compiled < MEGABYTE / 8 && eager > 8 * MEGABYTE, `${compiled} and ${eager} bytes`);
    }
  });
}

it('uses the memory of dropped weights again, and never that of live ones', () => {
  const { growth, intact } =
    onWasm(`const [x, weight] = [d.randn([1, 1024], { seed: 1 }), d.randn([1024, 1024], { seed: 2 })];
    const kept = [d.prepare(weight), d.compile((w) => w)(d.prepare(weight))];
    const captured = ((w) => d.compile((x) => d.linear(x, w)))(d.prepare(weight));
    const before = held();
    for (let round = 0; round < 20; round++) { d.prepare(d.zeros([1024, 1024])); await collect(); }
    const results = [...kept.map((w) => d.linear(x, w)), captured(x)];
    print({ growth: held() - before, intact: results.map((y) => same(y, d.linear(x, weight))) });`);
  assert.deepEqual(intact, [true, true, true]);
  assert.ok(growth < 24 * MEGABYTE, `80 MB of weights took ${growth} bytes`);
});

it('gives users no tensor that lies in its memory', () => {
  const shared = onWasm(`const { Context } = await import(new URL('nn/index.js', '${ENTRY}'));
    const [x, weight] = [d.ones([4, 4]), d.prepare(d.ones([4, 4]))];
    const model = (x) => d.linear(d.linear(x, weight).softmax(), weight);
    const context = new Context({ params: { weight } });
    const given = [d.compile(model)(x), await d.compileAsync(model)(x), context.param('weight'), context.weight('weight')];
    given.push(d.compile(() => context.param('weight'))());
    print(given.map(({ data }) => data.buffer instanceof SharedArrayBuffer));`);
  assert.deepEqual(shared, Array(5).fill(false));
});

it('works from copies where the engine has no shared memory', () => {
  const [value, { threads, whyFewerThreads }] = onWasm(
    `const { Memory } = WebAssembly;
    WebAssembly.Memory = function (options) { if (options.shared) throw new RangeError('none'); return new Memory(options); };
    const weight = d.prepare(d.ones([300, 300]));
    print([d.compile((x) => d.linear(d.linear(x, weight), weight))(d.ones([300, 300])).data[5], d.runtimeInfo()]);`,
    2,
  );
  assert.deepEqual([value, threads, whyFewerThreads], [90_000, 1, 'there is no shared memory: none']);
});
