/**
 * The machine code around kernels: the thread pool and the CPU probe. Fork, work and join all happen inside one call
 * of `run` or `runList`, so no JavaScript can be interrupted, and no buffer freed, while a thread is working.
 */
import {
  fixed,
  label,
  low32,
  memory,
  r10,
  r12,
  r13,
  r8,
  rax,
  rbx,
  rcx,
  rdi,
  rdx,
  rsi,
  rsp,
  type Argument,
  type Label,
  type Line,
  type Memory,
} from './instruction.js';

/** Offsets in the control block. Fields that different threads write have cache lines of their own. */
export const CONTROL = {
  /** Chunks that no thread has taken, or -1 to stop. Idle threads sleep on it. */
  untaken: 0,
  unfinished: 64,
  kernel: 128,
  frame: 136,
  chunks: 144,
  sleepers: 192,
  /** The thread-specific key whose destructor is `release`. */
  key: 196,
  /** Handles of the running threads, ending with a zero. */
  threads: 256,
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

export interface RoutineAddresses {
  /** The mapping that starts with the control block, and holds this code too. */
  readonly mapping: number;
  readonly mappingBytes: number;
  readonly callerScratch: number;
  /** Of each thread. */
  readonly scratchBytes: number;
  symbol(name: string): number;
}

export type RoutineName = 'run' | 'runList' | 'work' | 'stop' | 'release' | 'cpuid' | 'xgetbv';

const SPINS = 2000;
const [SYS_SCHED_YIELD, SYS_FUTEX] = [24, 202];
const [FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE] = [128, 129];
/** Round to nearest, keep subnormals, mask exceptions. */
const DEFAULT_MXCSR = 0x1f80;
const [eax, ebx, ecx, edx, esi] = [rax, rbx, rcx, rdx, rsi].map(low32);

const field = (offset: number, bytes = 4): Memory => memory(rbx, offset, bytes);
const locked = (mnemonic: string, ...args: Argument[]): Line => ({ ...fixed(mnemonic, ...args), lock: true });

/** The futex call on `untaken`, with its value argument in rdx. */
function futex(operation: number): Line[] {
  return [
    fixed('lea', rdi, memory(rbx, CONTROL.untaken)),
    fixed('mov', rsi, operation),
    fixed('xor', r10, r10),
    fixed('mov', rax, SYS_FUTEX),
    fixed('syscall'),
  ];
}

/** Does chunks until none is untaken, and leaves that count in eax. The job is read only after a chunk is won. */
function drain(): Line[] {
  const [again, done] = [label(), label()];
  return [
    again,
    fixed('mov', eax, field(CONTROL.untaken)),
    fixed('test', eax, eax),
    fixed('jle', done),
    fixed('lea', ecx, memory(rax, -1)),
    locked('cmpxchg', field(CONTROL.untaken), ecx),
    fixed('jne', again),
    fixed('mov', esi, field(CONTROL.chunks)),
    fixed('sub', esi, eax),
    fixed('mov', rdi, field(CONTROL.frame, 8)),
    fixed('mov', rdx, r12),
    fixed('call', field(CONTROL.kernel, 8)),
    // The lock also drains stores that bypassed the cache.
    locked('dec', field(CONTROL.unfinished)),
    fixed('jmp', again),
    done,
  ];
}

/** Counts r13 down, going to `again` until it runs out. */
function spin(again: Label): Line[] {
  return [fixed('pause'), fixed('dec', r13), fixed('jg', again)];
}

/** A function with rbx at the control block, r12 and r13 to spare, an aligned stack, and IEEE arithmetic. */
function routine(control: number, body: readonly Line[], exit: readonly Line[] = [fixed('ret')]): Line[] {
  const saved = [rbx, r12, r13];
  return [
    ...saved.map((register) => fixed('push', register)),
    fixed('sub', rsp, 16),
    fixed('stmxcsr', memory(rsp, 0, 4)),
    fixed('mov', memory(rsp, 4, 4), DEFAULT_MXCSR),
    fixed('ldmxcsr', memory(rsp, 4, 4)),
    fixed('mov', rbx, control),
    ...body,
    fixed('ldmxcsr', memory(rsp, 0, 4)),
    fixed('add', rsp, 16),
    ...saved.toReversed().map((register) => fixed('pop', register)),
    ...exit,
  ];
}

/** run(kernel, frame, chunks) */
function run(callerScratch: number): Line[] {
  const [shared, awake, wait, done] = [label(), label(), label(), label()];
  return [
    fixed('mov', r12, callerScratch),
    fixed('cmp', rdx, 1),
    fixed('jg', shared),
    ...[fixed('mov', rax, rdi), fixed('mov', rdi, rsi), fixed('xor', rsi, rsi), fixed('mov', rdx, r12)],
    fixed('call', rax),
    fixed('jmp', done),
    shared,
    fixed('mov', field(CONTROL.kernel, 8), rdi),
    fixed('mov', field(CONTROL.frame, 8), rsi),
    fixed('mov', field(CONTROL.chunks), edx),
    fixed('mov', field(CONTROL.unfinished), edx),
    // The lock also orders this before the look at the sleepers.
    locked('add', field(CONTROL.untaken), edx),
    fixed('cmp', field(CONTROL.sleepers), 0),
    fixed('je', awake),
    fixed('dec', rdx),
    ...futex(FUTEX_WAKE_PRIVATE),
    awake,
    ...drain(),
    fixed('mov', r13, SPINS),
    wait,
    fixed('cmp', field(CONTROL.unfinished), 0),
    fixed('je', done),
    ...spin(wait),
    ...[fixed('mov', rax, SYS_SCHED_YIELD), fixed('syscall')],
    fixed('jmp', wait),
    done,
  ];
}

/** runList(entry): runs each job to its end before the next starts, and gives the index of the exit that it takes. */
function runList(callerScratch: number): Line[] {
  const [again, exit, flag, next, done] = [label(), label(), label(), label(), label()];
  const current = memory(rsp, 8, 8);
  return [
    again,
    fixed('mov', current, rdi),
    fixed('mov', rdx, memory(rdi, ENTRY.chunks)),
    fixed('cmp', memory(rdi, ENTRY.kernel, 8), 0),
    fixed('je', exit),
    fixed('lea', rsi, memory(rdi, ENTRY.frame)),
    fixed('mov', rdi, memory(rdi, ENTRY.kernel)),
    ...run(callerScratch),
    next,
    fixed('mov', rdi, current),
    fixed('mov', eax, memory(rdi, ENTRY.next)),
    fixed('add', rdi, rax),
    fixed('jmp', again),

    exit,
    fixed('test', rdx, rdx),
    fixed('je', done),
    fixed('mov', rsi, memory(rdi, ENTRY.frame)),
    flag,
    fixed('movzx', eax, memory(rsi, 0, 1)),
    fixed('test', eax, eax),
    fixed('jne', done),
    ...[fixed('inc', rsi), fixed('dec', rdx), fixed('jg', flag)],
    fixed('jmp', next),
    done,
    fixed('mov', eax, memory(rdi, ENTRY.index)),
  ];
}

/** work(scratch): the life of a pool thread, which ends by unmapping its scratch. */
function work(scratchBytes: number, unmap: number): Line[] {
  const [busy, idle, done] = [label(), label(), label()];
  return [
    fixed('mov', r12, rdi),
    busy,
    ...drain(),
    fixed('test', eax, eax),
    fixed('js', done),
    fixed('mov', r13, SPINS),
    idle,
    fixed('cmp', field(CONTROL.untaken), 0),
    fixed('jne', busy),
    ...spin(idle),
    locked('inc', field(CONTROL.sleepers)),
    fixed('xor', rdx, rdx),
    ...futex(FUTEX_WAIT_PRIVATE),
    locked('dec', field(CONTROL.sleepers)),
    fixed('jmp', busy),
    done,
    ...[fixed('mov', rdi, r12), fixed('mov', rsi, scratchBytes), fixed('mov', rax, unmap), fixed('call', rax)],
  ];
}

/** Ends and joins every pool thread. */
function stop(join: number): Line[] {
  const [next, done] = [label(), label()];
  return [
    locked('dec', field(CONTROL.untaken)),
    fixed('mov', rdx, 0x7fffffff),
    ...futex(FUTEX_WAKE_PRIVATE),
    fixed('lea', r12, memory(rbx, CONTROL.threads)),
    next,
    fixed('xor', rdi, rdi),
    fixed('xchg', memory(r12), rdi),
    fixed('test', rdi, rdi),
    fixed('je', done),
    ...[fixed('xor', rsi, rsi), fixed('mov', rax, join), fixed('call', rax)],
    fixed('add', r12, 8),
    fixed('jmp', next),
    done,
    fixed('mov', field(CONTROL.untaken), 0),
  ];
}

export function routines({
  mapping,
  mappingBytes,
  callerScratch,
  scratchBytes,
  symbol,
}: RoutineAddresses): Record<RoutineName, Line[]> {
  const [join, unmap] = ['pthread_join', 'munmap'].map(symbol);
  const results = [eax, ebx, ecx, edx].map((register, at) => fixed('mov', memory(r8, 4 * at), register));
  /** Runs an instruction on eax and ecx from the frame, and writes eax to edx back. */
  const probe = (mnemonic: string): Line[] =>
    routine(mapping, [
      fixed('mov', r8, rdi),
      fixed('mov', eax, memory(r8, 0)),
      fixed('mov', ecx, memory(r8, 8)),
      fixed(mnemonic),
      ...results,
    ]);
  return {
    run: routine(mapping, run(callerScratch)),
    runList: routine(mapping, runList(callerScratch)),
    work: routine(mapping, work(scratchBytes, unmap)),
    stop: routine(mapping, stop(join)),
    // It unmaps its own code, so it jumps to munmap, which returns to the caller.
    release: routine(
      mapping,
      [
        ...stop(join),
        fixed('mov', low32(rdi), field(CONTROL.key)),
        fixed('mov', rax, symbol('pthread_key_delete')),
        fixed('call', rax),
      ],
      [fixed('mov', rdi, mapping), fixed('mov', rsi, mappingBytes), fixed('mov', rax, unmap), fixed('jmp', rax)],
    ),
    cpuid: probe('cpuid'),
    xgetbv: probe('xgetbv'),
  };
}
