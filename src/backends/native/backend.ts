import { nodeProcess } from '../../core/host.js';
import { roundUp } from '../../core/numbers.js';
import { Builder } from '../../ir/builder.js';
import { writeFrame } from '../../kernels/frame.js';
import type { Job } from '../../kernels/job.js';
import { MOST_THREADS, type Backend } from '../backend.js';
import type { Linked } from '../commands.js';
import { dumpKernel } from '../dump.js';
import { DiskCache } from './disk-cache.js';
import type { Isa, Variant } from './isa.js';
import { linkList } from './link.js';
import { machineCodeOf, type MachineCode } from './lower.js';
import { HUGE_PAGE } from './os/system.js';
import { openSystem, presentPlatform } from './platforms.js';
import { Pool, SCRATCH_BYTES } from './pool.js';
import { checkInChild } from './trial.js';

type KernelIsa = ReturnType<Variant['isaWith']>;

function generate(job: Job, isa: Isa): MachineCode {
  const program = Builder.build(job.name, isa.target, job.build);
  if (program.scratchBytes > SCRATCH_BYTES)
    throw new Error(`${job.name} needs ${program.scratchBytes} bytes of scratch`);
  return machineCodeOf(program, isa);
}

/** What the native backends of one JavaScript thread share. */
class Machine {
  readonly pool: Pool;
  /** Each backend of this processor's family, fastest first, or why it cannot run. */
  readonly variants: Record<string, Variant | string>;
  /** How often the space for code has been emptied, which spoils every list that was linked. */
  generation = 0;
  readonly #entries = new Map<Isa, Map<string, number>>();
  readonly #cache: DiskCache | undefined;
  #nextCode: number;

  constructor(asked: boolean) {
    const { name, architecture, isUnproven } = presentPlatform();
    const system = openSystem(asked);
    this.#cache = DiskCache.open();
    if (isUnproven && !asked) checkInChild(this.#cache);
    const isa = architecture.routineIsa(nodeProcess!.platform);
    const pool = (this.pool = new Pool(system, isa, (routine, make) => this.#cached(`${name} ${routine}`, make)));
    this.#nextCode = pool.codeStart;
    this.variants = architecture.probe({
      hasArmDotProduct: () => system.hasArmDotProduct(),
      run(code, frame) {
        pool.writeCode(pool.codeStart, code);
        pool.frame.set(frame);
        pool.run(pool.codeStart, 1, 1);
        return pool.frame;
      },
    });
  }

  /** The address of a job's kernel, which is generated on first use. */
  entryOf(job: Job, isa: KernelIsa): number {
    const known = this.#entries.get(isa)?.get(job.name);
    if (known !== undefined) return known;

    const code = this.#cached(isa.key + job.name, () => generate(job, isa));
    const bytes = roundUp(code.bytes.length, this.pool.system.pageBytes);
    if (this.#nextCode + bytes > this.pool.codeEnd) {
      // No kernel runs between launches, so a full space can start again from empty.
      this.generation++;
      this.#entries.clear();
      this.#nextCode = this.pool.codeStart;
    }
    this.pool.writeCode(this.#nextCode, code.bytes);
    const entry = this.#nextCode + code.entry;
    this.#nextCode += bytes;
    this.#entries.set(isa, (this.#entries.get(isa) ?? new Map<string, number>()).set(job.name, entry));
    dumpKernel(job.name, 'bin', code.bytes.subarray(code.entry), entry);
    return entry;
  }

  #cached(name: string, make: () => MachineCode): MachineCode {
    return this.#cache?.get(name, make) ?? make();
  }
}

let sharedMachine: Machine | undefined;

/** Readies this thread for native code, or throws the reason why it cannot be. Unless `asked`, it risks no abort. */
function openMachine(asked: boolean): Machine {
  return (sharedMachine ??= new Machine(asked));
}

/** The fastest native backend that the processor has, or else the one that asks least of it. */
export function fastestNativeName(asked: boolean): string {
  const variants = Object.entries(openMachine(asked).variants);
  return (variants.find(([, variant]) => typeof variant !== 'string') ?? variants.at(-1)!)[0];
}

/** Throws the reason why there is none. */
export function variantOf(name: string): Variant {
  const variant = openMachine(true).variants[name] ?? `it is not for ${nodeProcess!.arch} processors`;
  if (typeof variant === 'string') throw new Error(variant);
  return variant;
}

/** Throws the reason why it cannot run. By default it uses all the optional `features` that the processor has. */
export function createNativeBackend(name: string, features = variantOf(name).features): Backend {
  const machine = openMachine(true);
  const { pool } = machine;
  const isa = variantOf(name).isaWith(features);
  return {
    name,
    target: isa.target,
    features,
    mostThreads: MOST_THREADS,
    copiesOperands: false,
    run(job, threads) {
      const entry = machine.entryOf(job, isa);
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
          const before = machine.generation;
          linked = linkList(pool, (job) => machine.entryOf(job, isa), commands, slots, threads);
          generation = before;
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
