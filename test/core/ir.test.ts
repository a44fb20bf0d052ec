import assert from 'node:assert/strict';
import { it } from 'node:test';
import { launch } from '../../src/backends/launch.js';
import type { Instruction, Line } from '../../src/backends/native/instruction.js';
import { variantOf } from '../../src/backends/native/backend.js';
import { lower } from '../../src/backends/native/lower.js';
import { useBackend } from '../../src/backends/runtime.js';
import { linear, zeros } from '../../src/index.js';
import { Builder } from '../../src/ir/builder.js';
import type { Value } from '../../src/ir/nodes.js';
import { Frame } from '../../src/kernels/frame.js';
import type { Job } from '../../src/kernels/job.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, type Random } from '../support/random.js';

function jobOver(words: Int32Array, name: string, build: Job['build'], length = words.length): Job {
  return {
    name,
    build,
    shape: [length],
    regions: [{ storage: words, bits: 32, offset: 0, strides: [1], use: 'written' }],
    plan: () => ({ chunks: 1, scalars: [] }),
    cut: { bytes: Infinity, multiple: () => Infinity },
  };
}

/** What a random program is written in, so that one can be both built as IR and simply run. */
interface Language<T> {
  mix(op: 'add' | 'sub' | 'mul' | 'xor', a: T, b: T): T;
  /** Compares the first two, and picks one of each later pair: the comparison's mask stays live throughout. */
  compare(a: T, b: T): (ifLess: T, otherwise: T) => T;
  repeat(times: number, values: T[], body: (values: T[]) => T[]): T[];
}

function randomProgram<T>(random: Random, language: Language<T>, values: T[], depth: number): T[] {
  const pool = [...values];
  const pickers = Array.from({ length: 9 }, () => language.compare(random.pick(pool), random.pick(pool)));
  for (let step = 0; step < 25; step++) {
    pool.push(language.mix(random.pick(['add', 'sub', 'mul', 'xor'] as const), random.pick(pool), random.pick(pool)));
    pool.push(random.pick(pickers)(random.pick(pool), random.pick(pool)));
    if (depth === 0 || step % 12 !== 5) continue;
    const [seed, outer] = [random.uint32(), [...pool]];
    const body = (carried: T[]) =>
      randomProgram(seeded(seed), language, [...carried, ...outer], depth - 1).slice(0, carried.length);
    pool.push(...language.repeat(random.integer(0, 3), pool.slice(-random.integer(1, 20)), body));
  }
  return values.map((_, at) =>
    at % 3 === 0 ? random.pick(pool) : language.mix('add', random.pick(pool), pool[pool.length - 1 - at]),
  );
}

function plainLanguage(bits: number): Language<bigint> {
  return {
    mix: (op, a, b) => BigInt.asIntN(bits, { add: a + b, sub: a - b, mul: a * b, xor: a ^ b }[op]),
    compare: (a, b) => (ifLess, otherwise) => (a < b ? ifLess : otherwise),
    repeat: (times, values, body) => Array.from({ length: times }).reduce(body, values),
  };
}

function irLanguage(b: Builder): Language<Value> {
  return {
    mix: (op, left, right) => b.op(op, left, right),
    compare(left, right) {
      const mask = b.lt(left, right);
      return (ifLess, otherwise) => b.select(mask, ifLess, otherwise);
    },
    repeat: (times, values, body) => b.fold(0, times, 1, values, (_, carried) => body(carried)),
  };
}

function innermostLoops(lines: readonly Line[]) {
  const loops = lines.flatMap((line, end) => {
    const top =
      line.kind === 'instruction' && ['jl', 'b.lt'].includes(line.mnemonic)
        ? lines.indexOf(line.operands[0] as Line)
        : end;
    return top < end ? [lines.slice(top + 1, end)] : [];
  });
  return loops.filter((body) => body.every(({ kind }) => kind === 'instruction')) as Instruction[][];
}

onEachBackend(
  'the IR',
  (backend) => {
    it('runs random programs that need many more registers than there are', () => {
      for (let seed = 0; seed < 12; seed++) {
        const type = seed % 2 === 0 ? 'int' : 'i32';
        const random = seeded(seed);
        const inputs = Array.from({ length: 40 }, () => BigInt(random.uint32() | 0));
        const words = new Int32Array(16 * inputs.length);
        const build = (b: Builder) => {
          const results = randomProgram(
            seeded(seed),
            irLanguage(b),
            inputs.map((input) => b.add(b.constant(type, input), b.constant(type, 0))),
            2,
          );
          const address = new Frame(b, 1, 1).address(0);
          results.forEach((result, at) =>
            type === 'int' ? b.storeInt(b.add(address, 64 * at), result) : b.store(b.add(address, 64 * at), result),
          );
        };
        launch('test', jobOver(words, `random${seed}`, build));
        const actual = inputs.map((_, at) =>
          type === 'int' ? new BigInt64Array(words.buffer)[8 * at] : BigInt(words[16 * at]),
        );
        assert.deepEqual(
          actual,
          randomProgram(seeded(seed), plainLanguage(type === 'int' ? 64 : 32), inputs, 2),
          `seed ${seed}`,
        );
      }
    });

    it('refuses ill-typed programs, escaped values and regions past their storage', () => {
      const build = (body: Job['build']) => () => Builder.build('bad', backend.target, body);
      assert.throws(
        build((b) => b.store(b.frame, b.add(b.load(b.frame, 'f32'), b.load(b.frame, 'i32')))),
        /add\(f32, i32\) is ill-typed/,
      );
      const escape = (b: Builder) => {
        const inner: Value[] = [];
        b.loop(0, 1, 1, (index) => inner.push(b.add(index, 1)));
        b.storeInt(b.frame, inner[0]);
      };
      assert.throws(build(escape), /out of scope/);
      assert.throws(
        () =>
          launch(
            'test',
            jobOver(new Int32Array(4), 'long', () => {}, 5),
          ),
        /would reach elements 0 to 4 of 16 bytes/,
      );
    });

    it(
      'keeps the loops of products out of the stack',
      { skip: backend.name === 'wasm' && 'the engine allocates its registers' },
      () => {
        const isa = variantOf(backend.name).isaWith(backend.features);
        const jobs = new Map<string, Job>();
        useBackend({ ...backend, run: (job) => void jobs.set(job.name, job) });
        for (const dtype of ['float64', 'float32', 'float16', 'bfloat16', 'int8']) {
          for (const [rows, columns] of [
            [100, 100],
            [100, 30],
            [100, 7],
            [1, 100],
            [2, 100],
          ]) {
            zeros([rows, 100], { dtype }).matmul(zeros([100, columns], { dtype }));
            linear(zeros([rows, 100], { dtype }), zeros([columns, 100], { dtype }));
          }
        }
        useBackend(backend);
        const products = [...jobs.values()].filter(({ name }) => name.startsWith('product'));
        assert.ok(products.length >= 30);
        for (const { name, build } of products) {
          const loops = innermostLoops(lower(Builder.build(name, backend.target, build), isa).lines).filter((loop) =>
            loop.some(({ mnemonic }) => /^(v(fmadd|dp|pdp|pmadd|pmull)|fmla|sdot|smull|mul\.)/.test(mnemonic)),
          );
          assert.ok(loops.length > 0, name);
          const spills = loops
            .flat()
            .filter(({ operands }) =>
              operands.some((each) => (each.base ?? each.register) === isa.stackPointer.register),
            );
          assert.deepEqual(
            spills.map(({ mnemonic }) => mnemonic),
            [],
            name,
          );
        }
      },
    );
  },
  { reducedFeatures: true },
);
