/** The AArch64 encoder against LLVM's assembler, and NEON's inner loops against LLVM's model of a Neoverse core. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { it } from 'node:test';
import { neonIsa } from '../src/backends/native/arm64/architecture.js';
import { encode, fieldsOf } from '../src/backends/native/arm64/assemble.js';
import { FORMS } from '../src/backends/native/arm64/forms.js';
import { lower } from '../src/backends/native/lower.js';
import { useBackend } from '../src/backends/runtime.js';
import { zeros } from '../src/index.js';
import { Builder } from '../src/ir/builder.js';
import { seeded, SEED } from '../test/support/random.js';
import { intercepted } from '../test/support/intercept.js';

const llvm = (tool: string, flags: string[], lines: string[]) =>
  execFileSync(`${tool}-19`, ['-mattr=+dotprod', ...flags], { input: lines.join('\n'), encoding: 'utf8' });

function spelt(mnemonic: string, values: number[]) {
  const rest = [...values];
  return FORMS[mnemonic][1].replace(/<\w+>/g, () => String(rest.shift()));
}

it('encodes every form as llvm-mc does, with random operands', () => {
  const random = seeded(SEED);
  const cases = Object.keys(FORMS).flatMap((mnemonic) =>
    Array.from({ length: 12 }, () => {
      // Some instructions may not name one general register twice, and 31 has two other names.
      const step = random.pick([1, 7, 12]);
      let register = random.integer(0, 30);
      const names = [...FORMS[mnemonic][1].matchAll(/(\w?)<\w+>/g)].map(([, letter]) => letter);
      const values = fieldsOf(mnemonic).map(({ bits, unit = 1, origin = 0, sign = 1, relative }, at) => {
        if (names[at] === 'x' || names[at] === 'w') return (register = (register + step) % 31);
        return origin + sign * unit * (random.integer(0, 2 ** bits - 1) - (relative ? 2 ** (bits - 1) : 0));
      });
      return { text: spelt(mnemonic, values), word: encode(mnemonic, values) };
    }),
  );
  const listing = llvm(
    'llvm-mc',
    ['-triple=aarch64', '-show-encoding'],
    cases.map(({ text }) => text),
  );
  const words = [...listing.matchAll(/encoding: \[(.*)\]/g)].map(([, bytes]) =>
    Buffer.from(bytes.split(',').map(Number)).readUInt32LE(),
  );
  assert.deepEqual(
    cases,
    words.map((word, at) => ({ text: cases[at].text, word })),
  );
});

/** The innermost loop with the most of one instruction, in the kernel of a large product. */
function hottestLoop(dtype: string, instruction: string) {
  const isa = neonIsa(['dotprod']);
  const jobs = [];
  const backend = { name: 'neon', target: isa.target, features: [], mostThreads: 1, copiesOperands: false };
  useBackend(intercepted(backend, (job) => jobs.push(job)));
  zeros([256, 256], { dtype }).matmul(zeros([256, 256], { dtype }));
  const { name, build } = jobs.at(-1);
  const { lines } = lower(Builder.build(name, isa.target, build), isa);
  const loops = lines.flatMap((line, end) => {
    const top = line.mnemonic === 'b.lt' ? lines.indexOf(line.operands[0]) : end;
    const body = lines.slice(top + 1, end + 1);
    return top < end && body.every(({ kind }) => kind === 'instruction') ? [body] : [];
  });
  const count = (body) => body.filter(({ mnemonic }) => mnemonic.startsWith(instruction)).length;
  const body = loops.reduce((best, each) => (count(each) > count(best) ? each : best));
  const valueOf = (operand) => operand.register?.number ?? Number(operand.value ?? 0);
  return { products: count(body), text: body.map(({ mnemonic, operands }) => spelt(mnemonic, operands.map(valueOf))) };
}

for (const [dtype, instruction] of [
  ['float32', 'fmla'],
  ['int8', 'sdot'],
]) {
  it(`keeps a model of Neoverse N2 and V2 busy with ${instruction}`, (t) => {
    const { products, text } = hottestLoop(dtype, instruction);
    for (const [core, pipes] of [
      ['neoverse-n2', 2],
      ['neoverse-v2', 4],
    ] as const) {
      const [, cycles] = /Total Cycles: +(\d+)/.exec(
        llvm('llvm-mca', ['-mtriple=aarch64', `-mcpu=${core}`, '-iterations=1000'], text),
      );
      const share = (1000 * products) / pipes / Number(cycles);
      t.diagnostic(`${core}: ${(100 * share).toFixed(0)}% of its peak`);
      assert.ok(share > 0.85, `${share} of ${core}:\n${text.join('\n')}`);
    }
  });
}
