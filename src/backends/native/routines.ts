/**
 * The thread pool, written in the IR for every system and instruction set. Fork, work and join all happen inside one call
 * of `runList`, so no JavaScript can be interrupted, and no buffer freed, while a thread is working.
 *
 * The caller describes a job in the control block, and then adds its chunks to `untaken`. Any thread wins a chunk by
 * counting that down, and reads the job only afterwards. It counts `unfinished` down when the chunk is done. Every access
 * to those counters is a sequentially consistent atomic, which is what orders the plain accesses around them.
 */
import type { Builder } from '../../ir/builder.js';
import type { Operand } from '../../ir/expressions.js';
import type { Value } from '../../ir/nodes.js';
import type { SystemCall, SystemCalls } from './os/system.js';

/** Offsets in the control block, of 64-bit fields. Those that different threads write have cache lines of their own. */
export const CONTROL = {
  /** Chunks that no thread has taken, or -1 to stop. Idle threads sleep on its low half. */
  untaken: 0,
  unfinished: 128,
  kernel: 256,
  frame: 264,
  chunks: 272,
  sleepers: 384,
  callerScratch: 512,
  /** The thread-specific key whose destructor ends the pool. */
  key: 520,
  /** The address of `release`, and whether `retire` has asked for it. */
  release: 528,
  retired: 536,
  zero: 544,
  /** The addresses of the system's functions, in the order of `SystemCalls.imports`. */
  imports: 576,
  /** Handles of the running threads, ending with a zero. */
  threads: 768,
};

/** Offsets in an entry of the list that `runList` takes. */
export const ENTRY = {
  /** 0 for an exit. */
  kernel: 0,
  /** Or an exit's count of flags, which is 0 if it is always taken. */
  chunks: 8,
  /** The bytes to the next entry. */
  next: 16,
  /** What an exit gives. */
  index: 20,
  /** Or the address of an exit's flags. */
  frame: 24,
};

/** The mapping that starts with the control block and holds the routines too, and each thread's scratch memory. */
export interface Sizes {
  readonly mappingBytes: number;
  readonly scratchBytes: number;
}

/** How long the caller waits for the last chunks before it lets other threads have its core. */
const SPINS = 2000;
/** About half a millisecond, which outlasts the JavaScript between two steps of a model. Waking a thread can take as long. */
const IDLE_SPINS = 25_000;

/** Builds routines over one control block. */
class Routines {
  constructor(
    private readonly b: Builder,
    private readonly control: Value,
    private readonly calls: SystemCalls,
  ) {}

  field(name: keyof typeof CONTROL): Value {
    return this.b.add(this.control, CONTROL[name]);
  }

  load(name: keyof typeof CONTROL): Value {
    return this.b.loadInt(this.field(name));
  }

  addressOf(name: string): Value {
    return this.b.loadInt(this.b.add(this.field('imports'), 8 * this.calls.imports.indexOf(name)));
  }

  call([name, ...args]: SystemCall, effect: 'callSystem' | 'tailCall' = 'callSystem'): void {
    this.b.effect(effect, this.addressOf(name), ...args);
  }

  /** Does chunks until none is untaken, and gives that count. */
  drain(scratch: Value): Value {
    const { b } = this;
    return this.#repeat([0], () => {
      const left = b.effect('atomicLoad', this.field('untaken'));
      const some = b.lt(0, left);
      b.when(some, () =>
        b.when(b.eq(b.effect('compareExchange', this.field('untaken'), left, b.add(left, -1)), left), () => {
          b.effect('callKernel', this.load('kernel'), this.load('frame'), b.sub(this.load('chunks'), left), scratch);
          b.effect('atomicAdd', this.field('unfinished'), -1);
        }),
      );
      return [some, left];
    })[0];
  }

  share(kernel: Value, frame: Value, chunks: Value): void {
    const { b } = this;
    b.storeInt(this.field('kernel'), kernel);
    b.storeInt(this.field('frame'), frame);
    b.storeInt(this.field('chunks'), chunks);
    b.effect('atomicAdd', this.field('unfinished'), chunks);
    b.effect('atomicAdd', this.field('untaken'), chunks);
    // A thread that is not yet counted here will see the chunks when the system checks them before it sleeps.
    b.when(b.lt(0, b.effect('atomicLoad', this.field('sleepers'))), () =>
      this.call(this.calls.wake(this.field('untaken'), b.add(chunks, -1))),
    );
    this.drain(this.load('callerScratch'));
    this.#repeat([0], ([spins]) => {
      const waiting = b.lt(0, b.effect('atomicLoad', this.field('unfinished')));
      b.when(waiting, () =>
        b.when(
          b.lt(spins, SPINS),
          () => b.effect('pause'),
          () => this.call(this.calls.yield),
        ),
      );
      return [waiting, b.add(spins, 1)];
    });
  }

  /** Gives the index of the exit that it takes. */
  runList(first: Value): Value {
    const { b } = this;
    const [, last] = this.#repeat([first, first], ([entry]) => {
      const [kernel, count] = [ENTRY.kernel, ENTRY.chunks].map((offset) => b.loadInt(b.add(entry, offset)));
      const frame = b.add(entry, ENTRY.frame);
      const isExit = b.eq(kernel, 0);
      b.when(b.xor(isExit, 1), () =>
        b.when(
          b.eq(count, 1),
          () => b.effect('callKernel', kernel, frame, 0, this.load('callerScratch')),
          () => this.share(kernel, frame, count),
        ),
      );
      const [raised] = b.fold(0, b.select(isExit, count, 0), 1, [b.and(isExit, b.eq(count, 0))], (flag, [sofar]) => [
        b.or(sofar, b.loadInt(b.add(b.loadInt(frame), flag), 1)),
      ]);
      return [b.eq(raised, 0), b.add(entry, b.loadInt(b.add(entry, ENTRY.next), 4)), entry];
    });
    return b.loadInt(b.add(last, ENTRY.index), 4);
  }

  /** The life of a pool thread. */
  work(scratch: Value): void {
    const { b } = this;
    this.#repeat([], () => {
      const alive = b.lt(-1, this.drain(scratch));
      const [spins] = this.#repeat([0], ([sofar]) => {
        b.effect('pause');
        const idle = b.eq(b.effect('atomicLoad', this.field('untaken')), 0);
        return [b.and(idle, b.lt(sofar, IDLE_SPINS)), b.add(sofar, 1)];
      });
      b.when(b.lt(IDLE_SPINS, spins), () => {
        b.effect('atomicAdd', this.field('sleepers'), 1);
        this.call(this.calls.wait(this.field('untaken'), this.field('zero')));
        b.effect('atomicAdd', this.field('sleepers'), -1);
      });
      return [alive];
    });
  }

  /** Ends and joins every pool thread. */
  stop(): void {
    const { b } = this;
    b.effect('atomicAdd', this.field('untaken'), -1);
    this.call(this.calls.wake(this.field('untaken'), 0x7fffffff));
    this.#repeat([this.field('threads')], ([slot]) => {
      const handle = b.loadInt(slot);
      const isThread = b.xor(b.eq(handle, 0), 1);
      b.when(isThread, () => this.calls.join(handle).forEach((call) => this.call(call)));
      b.storeInt(slot, 0);
      return [isThread, b.add(slot, 8)];
    });
    b.effect('atomicAdd', this.field('untaken'), 1);
  }

  /** A loop that runs once, and again while the first of what `body` gives is 1. */
  #repeat(initial: readonly Operand[], body: (values: Value[]) => readonly Value[]): Value[] {
    const { b } = this;
    return b.repeatWhile(
      b.constant('int', 1),
      initial.map((each) => b.operand('int', each)),
      body,
    );
  }
}

export type RoutineName = 'runList' | 'work' | 'stop' | 'release' | 'retire';

/** Each one's first argument is the control block. That of `work` is its scratch memory, which starts with that address. */
export function routinesFor(calls: SystemCalls, sizes: Sizes): Record<RoutineName, (b: Builder) => void> {
  const over = (b: Builder, control: Value = b.frame): Routines => new Routines(b, control, calls);
  return {
    runList: (b) => b.effect('return', over(b).runList(b.chunk)),
    work(b) {
      const routines = over(b, b.loadInt(b.frame));
      routines.work(b.frame);
      routines.call(calls.unmap(b.frame, sizes.scratchBytes));
    },
    stop: (b) => over(b).stop(),
    release(b) {
      const routines = over(b);
      routines.stop();
      routines.call(calls.deleteKey(routines.load('key')));
      // It unmaps its own code, so the system's function must return to the caller.
      routines.call(calls.unmap(b.frame, sizes.mappingBytes), 'tailCall');
    },
    /** The thread-specific destructor, where one may not wait for other threads. Deleting the key may call it again. */
    retire(b) {
      if (!calls.defer) return;
      const routines = over(b);
      const [name, ...args] = calls.defer(routines.load('release'), b.frame);
      const isFirst = b.eq(b.effect('compareExchange', routines.field('retired'), 0, 1), 0);
      b.effect('tailCall', b.select(isFirst, routines.addressOf(name), routines.addressOf(calls.yield[0])), ...args);
    },
  };
}
