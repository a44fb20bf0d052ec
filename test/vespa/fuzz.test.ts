/** FUZZ_ROUNDS=100000 tries more, and DEMITENSOR_TEST_SEED other inputs. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { DemitensorError, zeros } from '../../src/index.js';
import {
  decodeBinary,
  encodeBinary,
  fromJson,
  parseLiteral,
  toJson,
  toLiteral,
  type VespaTensor,
} from '../../src/interop/vespa/index.js';
import { SEED, seeded } from '../support/random.js';
import { assertSame, hexOf, randomTensor, refuses } from './support.js';

const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 150);
const MUTATIONS = 10;
const random = seeded(SEED);
const anyFormat = () => ({ format: random.pick(['short', 'long', 'hex'] as const) });

/** Drops, repeats or replaces a few stretches, more often near the start, where headers are. */
function mutated<T>(original: readonly T[], pieces: readonly (readonly T[])[]): T[] {
  let items = [...original];
  for (let edits = random.integer(1, 3); edits > 0; edits--) {
    const at = random.integer(0, Math.min(items.length, random.pick([30, Infinity])));
    const end = at + random.pick([0, 1, 1, 1, 4, items.length]);
    const piece = random.pick([[], items.slice(at, at + 9), random.pick(pieces), random.pick(pieces)]);
    items = [...items.slice(0, at), ...piece, ...items.slice(end)];
  }
  return items;
}

const TOKENS = [...'{}[](),:<>\'" -.e09Fé\ud800', '{}', '[]', 'NaN', '9999999999', '1e999', 'float'].map((text) => [
  text,
]);
const mutatedText = (text: string) => mutated([...text], TOKENS).join('');
const BYTES = [[0], [1], [2], [3], [7], [0x7f], [0x80], [0xc3], [0xff], [0xff, 0xff, 0xff, 0xff], [0x80, 0, 0, 1]];

function mutatedJson(json: unknown): unknown {
  if (typeof json !== 'object' || json === null || random.integer(0, 4) === 0) {
    return random.pick([null, true, -1, 0.5, '', '01', [], {}, [json], { cells: json }, { values: json }, undefined]);
  }
  const copy = structuredClone(json);
  const key = random.pick([...Object.keys(copy), Array.isArray(copy) ? copy.length : 'x']);
  copy[key] = mutatedJson(copy[key]);
  return copy;
}

/** A tensor that survives being written again, or a typed error. */
function survives(read: (input: never) => VespaTensor, input: unknown) {
  let result;
  try {
    result = read(input as never);
  } catch (error) {
    if (error instanceof DemitensorError) return false;
    assert.fail(`${error} for ${input instanceof Uint8Array ? hexOf(input) : JSON.stringify(input)}`);
  }
  const bytes = encodeBinary(result);
  assert.ok(Buffer.from(bytes).equals(encodeBinary(decodeBinary(bytes))));
  return true;
}

function fuzz<T>(
  name: string,
  write: (tensor: VespaTensor) => T,
  read: (input: T) => VespaTensor,
  mutate: (input: T) => T,
) {
  it(`${name} reads what was written, and answers damage with a tensor or a typed error`, () => {
    const outcomes = new Set<boolean>();
    for (let round = 0; round < ROUNDS; round++) {
      const tensor = randomTensor(random);
      const written = write(tensor);
      assertSame(read(written), tensor);
      if (tensor.values.size > 50) continue;
      for (let count = 0; count < MUTATIONS; count++) outcomes.add(survives(read, mutate(written)));
    }
    assert.equal(outcomes.size, 2);
  });
}

fuzz('decodeBinary', encodeBinary, decodeBinary, (bytes) => Uint8Array.from(mutated([...bytes], BYTES)));
fuzz('parseLiteral', (tensor) => toLiteral(tensor, anyFormat()), parseLiteral, mutatedText);
fuzz('fromJson of text', (tensor) => JSON.stringify(toJson(tensor, anyFormat())), fromJson, mutatedText);
fuzz<unknown>('fromJson', (tensor) => toJson(tensor, anyFormat()), fromJson, mutatedJson);

describe('limits', () => {
  const tooLarge = (action: () => unknown, message: RegExp) => refuses(action, 'TOO_LARGE', message);

  it('hold for nesting and dimensions', () => {
    const type = (count: number) => `tensor(${Array.from({ length: count }, (_, at) => `d${at}[1]`).join()})`;
    assert.equal(parseLiteral(`${type(32)}:${'['.repeat(32)}1${']'.repeat(32)}`).values.shape.length, 32);
    tooLarge(() => parseLiteral(`${type(33)}:[1]`), /32 dimensions/);
    tooLarge(() => parseLiteral(`${type(1)}:${'['.repeat(1e6)}`), /32 dimensions/);
    tooLarge(() => parseLiteral(`tensor(${' '.repeat(1e6)}):1`), /16384 characters in a type/);
    const cycle: unknown[] = [];
    cycle.push(cycle);
    tooLarge(() => fromJson(cycle, { type: type(1) }), /32 dimensions/);
  });

  it('keep a short text from asking for much memory', () => {
    for (const text of [
      'tensor(x[2147483647]):{}',
      'tensor(x[]):{2000000000:1}',
      'tensor(k{},x[9000000]):{{k:a,x:0}:1,{k:b,x:0}:1}',
    ]) {
      tooLarge(() => parseLiteral(text), /16777216 cells written as numbers/);
    }
  });

  it('hold for what is written', () => {
    const large = (size: number) => zeros([1], { dtype: 'int8' }).broadcastTo([size]);
    const type = 'tensor<int8>(x[])';
    tooLarge(() => toJson(large(2 ** 24 + 1), { type }), /cells written as numbers/);
    tooLarge(() => toJson(large(2 ** 22 + 1), { type, format: 'long' }), /4194304 labels/);
    tooLarge(() => toLiteral(large(2 ** 27 + 1), { type, format: 'hex' }), /268435456 hex digits/);
    tooLarge(() => encodeBinary(large(2 ** 31 - 1), { type }), /2147483647 bytes/);
  });

  it('hold for a long label that is written once and stands in many addresses', () => {
    const inner = Array.from({ length: 10_000 }, (_, at) => `${at}:1`).join();
    tooLarge(
      () => parseLiteral(`tensor(j{},k{}):{${'a'.repeat(15_000)}:{${inner}}}`),
      /134217728 characters of labels/,
    );
    tooLarge(
      () => parseLiteral(`tensor(k{}):{${'a'.repeat(16_001)}:1}`),
      /16000 characters in the labels of one block/,
    );
    const mixed = { type: 'tensor(k{},x[10000])', labels: [['a'.repeat(15_000)]], values: zeros([1, 10_000]) };
    tooLarge(() => toLiteral(mixed, { format: 'long' }), /characters of labels/);
  });

  it('hold for labels, numbers and JSON text', () => {
    const bytes = new Uint8Array(2 ** 24);
    bytes.set([5, 3, 1, 1, 0x78, 0x80, 0x40, 0, 1]);
    tooLarge(() => decodeBinary(bytes), /4194304 labels/);
    refuses(() => parseLiteral(`tensor<float>():1.${'0'.repeat(1e6)}1`), 'INVALID_ARGUMENT', /expected a number/);
    tooLarge(() => fromJson('['.padEnd(2 ** 26 + 1), { type: 'tensor()' }), /characters of JSON text/);
  });
});
