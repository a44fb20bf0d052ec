import { roundUp } from '../../core/numbers.js';
import { Builder } from '../../ir/builder.js';
import type { Target } from '../../ir/target.js';
import { writeFrame } from '../../kernels/frame.js';
import type { Job } from '../../kernels/job.js';
import { MOST_THREADS, type Backend } from '../backend.js';
import type { Linked } from '../commands.js';
import { dumpKernel } from '../dump.js';
import { DiskCache, type MachineCode } from './disk-cache.js';
import { linkList } from './link.js';
import { Pool, SCRATCH_BYTES } from './pool.js';
import { HUGE_PAGE, PAGE, System } from './system.js';
import { assemble } from './x64/assemble.js';
import { probeCpu, type Cpu } from './x64/cpu.js';
import { lower } from './x64/lower.js';

function generate(job: Job, target: Target): MachineCode {
  const program = Builder.build(job.name, target, job.build);
  if (program.scratchBytes > SCRATCH_BYTES)
    throw new Error(`${job.name} needs ${program.scratchBytes} bytes of scratch`);
  const { lines, constants } = lower(program, target);
  const entry = constants.length * target.vectorBytes;
  return { entry, bytes: Buffer.concat([...constants, assemble(lines, target.vectorBytes === 64, entry).code]) };
}

/** What the native backends of one JavaScript thread share. */
class Machine {
  readonly cpu: Cpu;
  /** How often the space for code has been emptied, which spoils every list that was linked. */
  generation = 0;
  readonly #entries = new Map<Target, Map<string, number>>();
  readonly #cache = DiskCache.open();
  #nextCode: number;

  constructor(readonly pool: Pool) {
    this.cpu = probeCpu(pool);
    this.#nextCode = pool.codeStart;
  }

  /** The address of a job's kernel, which is generated on first use. */
  entryOf(job: Job, target: Target): number {
    const known = this.#entries.get(target)?.get(job.name);
    if (known !== undefined) return known;

    const make = (): MachineCode => generate(job, target);
    // The target holds all that a kernel knows of the processor.
    const code = this.#cache?.get(JSON.stringify([target, job.name]), make) ?? make();
    const bytes = roundUp(code.bytes.length, PAGE);
    if (this.#nextCode + bytes > this.pool.codeEnd) {
      // No kernel runs between launches, so a full space can start again from empty.
      this.#entries.clear();
      this.generation++;
      this.#nextCode = this.pool.codeStart;
    }
    this.pool.system.writeCode(this.#nextCode, [code.bytes]);
    const entry = this.#nextCode + code.entry;
    this.#nextCode += bytes;
    this.#entries.set(target, (this.#entries.get(target) ?? new Map<string, number>()).set(job.name, entry));
    dumpKernel(job.name, 'bin', code.bytes.subarray(code.entry), entry);
    return entry;
  }
}

export const OPTIONAL_FEATURES = ['bf16', 'vnni', 'vpopcntdq'] as const satisfies (keyof Cpu)[];

const DOTS_OF = { bf16: ['dotBf16'], vnni: ['dotU8I8'], vpopcntdq: [] } as const;

const TUNINGS = {
  avx512: {
    tiles: [
      { rows: 12, vectors: 1 },
      { rows: 12, vectors: 2 },
      { rows: 6, vectors: 4 },
    ],
    tileWithPartials: { rows: 4, vectors: 3 },
    bandsRows: true,
    interleaving: 4,
  },
  avx2: {
    tiles: [
      { rows: 8, vectors: 1 },
      { rows: 6, vectors: 2 },
    ],
    tileWithPartials: { rows: 4, vectors: 2 },
    interleaving: 2,
  },
};

let sharedMachine: Machine | undefined;

/** Readies this thread for native code, or throws the reason why it cannot be. Unless `asked`, it risks no abort. */
export function openMachine(asked: boolean): Machine {
  return (sharedMachine ??= new Machine(new Pool(new System(asked))));
}

/** Throws the reason why it cannot run. `without` holds it to fewer features than the processor has. */
export function createNativeBackend(name: 'avx512' | 'avx2', without: readonly string[] = []): Backend {
  const machine = openMachine(true);
  const { pool, cpu } = machine;
  const avx512 = name === 'avx512';
  if (!cpu[name])
    throw new Error(`this processor lacks ${avx512 ? 'AVX-512 F, DQ, BW or VL' : 'AVX2, FMA, F16C or BMI2'}`);
  const features = OPTIONAL_FEATURES.filter((each) => avx512 && cpu[each] && !without.includes(each));
  const target: Target = {
    vectorBytes: avx512 ? 64 : 32,
    vectorRegisters: avx512 ? 32 : 16,
    fusedMulAdd: true,
    partialMemory: avx512,
    controlsCache: true,
    scale: avx512,
    rotate: avx512,
    halfConversion: true,
    dots: ['halfDotsU8I8', ...features.flatMap((feature) => DOTS_OF[feature])],
    countBits: features.includes('vpopcntdq'),
    tuning: { ...TUNINGS[name], cacheBytes: cpu.cacheBytes },
  };
  return {
    name,
    target,
    features,
    mostThreads: MOST_THREADS,
    copiesOperands: false,
    run(job, threads) {
      const entry = machine.entryOf(job, target);
      const { shape, regions } = job;
      const { chunks, scalars } = job.plan(shape, threads);
      const addresses = regions.map(({ storage }) =>
        storage ? pool.system.addressOf(storage.buffer) + storage.byteOffset : 0,
      );
      writeFrame(pool.frame, { shape, regions, addresses, scalars });
      pool.run(entry, chunks, threads);
    },
    link(commands, slots, threads) {
      let linked: Linked;
      let generation = -1;
      return (bindings) => {
        for (let tries = 0; generation !== machine.generation; tries++) {
          if (tries === 2) throw new Error('the kernels of one call do not fit the space for code');
          generation = machine.generation;
          linked = linkList(pool, (job) => machine.entryOf(job, target), commands, slots, threads);
        }
        return linked(bindings);
      };
    },
    prepareBuffer(buffer, alignment) {
      const address = pool.system.addressOf(buffer);
      if (buffer.byteLength >= 2 * HUGE_PAGE) pool.system.adviseHugePages(address, buffer.byteLength);
      return roundUp(address, alignment) - address;
    },
  };
}
