/** Every encoding in the table, with random operands, as iced-x86's decoder reads it. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import iced from 'iced-x86';
import { label, sized } from '../../src/backends/native/instruction.js';
import { assemble } from '../../src/backends/native/x64/assemble.js';
import { encodingsOf } from '../../src/backends/native/x64/encodings.js';
import { OPCODES } from '../../src/backends/native/x64/opcodes.js';
import { SEED, seeded } from '../support/random.js';

const { Decoder, DecoderOptions, MemorySizeExt, Mnemonic, OpKind, Register } = iced;
const random = seeded(SEED);
const below = (count) => random.integer(0, count - 1);
const { pick } = random;
const CONSTANT_BYTES = 4096;

function operandFor({ place, bank, bytes }, scheme, start) {
  if (place === 'j') return start;
  if (place === 'i')
    return {
      kind: 'immediate',
      value: pick({ 1: [1n, 0x88n], 4: [7n, -(2n ** 31n)], 8: [-1n, 2n ** 62n + 5n] }[bytes]),
    };
  if (place === 'M' || (place === 'm' && below(2))) {
    if (below(8) === 0) return { kind: 'memory', offset: below(CONSTANT_BYTES), bytes };
    const general = (number) => ({ bank: 'general', number });
    const offset = (pick([0, 1, 127, 128, -128, -129, 2 ** 30]) * pick([1, 1, bytes])) | 0;
    const indexed = below(2) && { index: general(pick([0, 3, 5, 8, 12, 15])), scale: pick([1, 2, 4, 8]) };
    return { kind: 'memory', base: general(below(16)), offset, bytes, ...indexed };
  }
  const number = below(bank === 'mask' ? 8 : bank === 'vector' && scheme === 'EVEX' ? 32 : 16);
  return sized({ bank, number }, bank === 'vector' ? Math.max(bytes, 16) : bytes);
}

function icedRegister({ bank, number }, bytes = 8) {
  if (bank === 'mask') return Register.K0 + number;
  // iced lists AH to BH between BL and SPL.
  if (bytes === 1) return Register.AL + number + (number < 4 ? 0 : 4);
  return Register[{ 2: 'AX', 4: 'EAX', 8: 'RAX', 16: 'XMM0', 32: 'YMM0', 64: 'ZMM0' }[bytes]] + number;
}

function assertOperand(read, at, operand, { bytes }) {
  if (operand.kind === 'register')
    return assert.equal(read.opRegister(at), icedRegister(operand.register, operand.bytes));
  if (operand.kind === 'label') return assert.equal(read.nearBranchTarget, BigInt(CONSTANT_BYTES));
  if (operand.kind === 'immediate')
    return assert.equal(BigInt.asIntN(8 * bytes, read.immediate(at) - operand.value), 0n);
  const { base, index, scale = 1, offset } = operand;
  assert.deepEqual(
    [
      read.opKind(at),
      read.memoryBase,
      read.memoryIndex,
      read.memoryIndexScale,
      BigInt.asIntN(64, read.memoryDisplacement),
    ],
    [
      OpKind.Memory,
      base ? icedRegister(base) : Register.RIP,
      index ? icedRegister(index) : Register.None,
      scale,
      BigInt(offset),
    ],
  );
  if (read.mnemonic !== Mnemonic.Lea) assert.equal(MemorySizeExt.size(read.memorySize), bytes);
}

for (const mnemonic of Object.keys(OPCODES)) {
  it(`encodes ${mnemonic}`, () => {
    for (const { scheme, slots } of encodingsOf(mnemonic)) {
      for (let round = 0; round < 40; round++) {
        const start = label();
        const operands = slots.map((slot) => operandFor(slot, scheme, start));
        const isMasked = scheme === 'EVEX' && /^(vmovdqu8|vp?blendm)/.test(mnemonic);
        const mask = isMasked ? { bank: 'mask', number: 1 + below(7) } : undefined;
        const zeroing = isMasked && operands[0].kind === 'register' && below(2) === 1;
        const lock = /^(inc|dec|cmpxchg)$/.test(mnemonic) && operands[0].kind === 'memory';
        const line = { kind: 'instruction', mnemonic, operands, mask, zeroing, lock };
        const code = assemble([start, line], () => scheme === 'EVEX', CONSTANT_BYTES);
        const decoder = new Decoder(64, code, DecoderOptions.None);
        decoder.ip = BigInt(CONSTANT_BYTES);
        const read = decoder.decode();
        assert.deepEqual(
          [
            Mnemonic[read.mnemonic].toLowerCase(),
            read.length,
            read.opCount,
            read.opMask,
            read.zeroingMasking,
            read.hasLockPrefix,
          ],
          [mnemonic, code.length, operands.length, mask ? icedRegister(mask) : Register.None, zeroing, lock],
        );
        operands.forEach((operand, at) => assertOperand(read, at, operand, slots[at]));
        for (const each of [read, decoder]) each.free();
      }
    }
  });
}

it('refuses what it cannot encode', () => {
  const vector = (number, bytes) => sized({ bank: 'vector', number }, bytes);
  const add = (...operands) => [{ kind: 'instruction', mnemonic: 'vaddps', operands }];
  assert.throws(() => assemble(add(vector(0, 32), vector(1, 32), vector(16, 32)), () => false), /only EVEX/);
  assert.throws(() => assemble(add(vector(0, 64), vector(1, 64), vector(2, 64)), () => false), /no x86 encoding/);
  assert.throws(() => assemble(add(vector(0, 64), vector(1, 32), vector(2, 64)), () => true), /no x86 encoding/);
});
