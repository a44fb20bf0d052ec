import { nodeProcess } from '../../core/host.js';
import { roundUp } from '../../core/numbers.js';
import { Builder } from '../../ir/builder.js';
import type { Job } from '../../kernels/job.js';
import type { Command, Slots } from '../commands.js';
import { dumpKernel } from '../dump.js';
import { DiskCache } from './disk-cache.js';
import type { Isa, Variant } from './isa.js';
import { linkList, type List } from './link.js';
import { machineCodeOf, type MachineCode } from './lower.js';
import { openSystem, presentPlatform } from './platforms.js';
import { Pool, SCRATCH_BYTES } from './pool.js';
import { checkInChild } from './trial.js';

export type KernelIsa = ReturnType<Variant['isaWith']>;

function generate(job: Job, isa: Isa): MachineCode {
  const program = Builder.build(job.name, isa.target, job.build);
  if (program.scratchBytes > SCRATCH_BYTES)
    throw new Error(`${job.name} needs ${program.scratchBytes} bytes of scratch`);
  return machineCodeOf(program, isa);
}

/** A pool of threads, and the kernels that it can run. */
export class Machine {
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

  /** A list that is linked on first use, and again whenever the space for code has been emptied. */
  listOf(isa: KernelIsa, commands: readonly Command[], slots: Slots, threads: number): () => List {
    let list: List;
    let generation = -1;
    return () => {
      for (let tries = 0; generation !== this.generation; tries++) {
        if (tries === 2) throw new Error('the kernels of one call do not fit the space for code');
        const before = this.generation;
        list = linkList(this.pool, (job) => this.entryOf(job, isa), commands, slots, threads);
        generation = before;
      }
      return list;
    };
  }

  #cached(name: string, make: () => MachineCode): MachineCode {
    return this.#cache?.get(name, make) ?? make();
  }
}
