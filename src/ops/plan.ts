/**
 * Working out an operation's jobs costs more than running small ones, so work that recurs is lowered once, to a plan.
 *
 * Lowering runs the operations' usual code on stand-ins: views with the operands' layouts, over slots in place of memory.
 * What that code launches is recorded. A call then binds each slot to real memory, and hands the backend the whole list.
 * Where JavaScript must see values, such as to name an index that is out of range, the list has an exit. That one stage
 * is then done the usual way, and the list goes on after it.
 */
import { BackgroundList, copyBack } from '../backends/background.js';
import { boundStorage, isJob, movedCommand, type Bindings, type Command, type Linked } from '../backends/commands.js';
import { checkLive, launchLinked, NeedsValues, recording } from '../backends/launch.js';
import { allocateStorage, reserve, reserving, withTemporaries, type Reservation } from '../backends/memory.js';
import { currentRuntime } from '../backends/runtime.js';
import { nextTurn } from '../core/host.js';
import { byteRange, reach, type Storage } from '../kernels/job.js';
import type { View } from '../kernels/view.js';
import { bytesOf, viewOver } from './buffers.js';
import type { Spec } from './shapes.js';
import { sameShape } from './shapes.js';

interface Stage {
  readonly views: readonly View[];
  work(views: readonly View[]): void;
  /** The first command after its own. */
  end: number;
}

/** The first element that a view's slot must hold. Packed elements count in eights, which fill whole bytes. */
function baseOf(view: View): number {
  const { format, shape, strides } = view;
  let first = view.offset;
  for (let axis = 0; axis < shape.length; axis++)
    if (strides[axis] < 0 && shape[axis] > 0) first += (shape[axis] - 1) * strides[axis];
  return format.storageBits < 8 ? first - (first % 8) : first;
}

const byteOf = ({ storage, format }: View, element: number): number =>
  storage.byteOffset + (element / 8) * format.storageBits;

/** A view of another width needs the alignment of its elements, so a stand-in keeps its operand's up to this. */
const ALIGNMENT = 8;

/** The low bits survive `&` at any size, and `%` would be a slow call, since V8 sees a float. */
const misalignmentOf = (view: View, element: number): number => byteOf(view, element) & (ALIGNMENT - 1);

/** The slot of the workspace. Those of the operands follow it, and then those of the results. */
const WORKSPACE = 0;

const SLICE_MS = 4;

/** A view has no element once its buffer is transferred or shrunk, which is far quicker to ask than the buffer's length. */
function areAllThere(views: readonly Uint8Array[]): boolean {
  for (let at = 0; at < views.length; at++) if (views[at].length === 0) return false;
  return true;
}

export class Plan {
  /** Stand-ins for the operands. */
  readonly operands: readonly View[];
  readonly #runtime = currentRuntime();
  readonly #slots = new Map<ArrayBufferLike, number>();
  readonly #workspace: Reservation;
  readonly #resultBytes: number[] = [];
  readonly #commands: Command[] = [];
  readonly #stageOfExit = new Map<number, Stage>();
  readonly #includedWorkspaces = new Map<Plan, Storage>();
  /** Real memory that commands use, such as captured tensors, each with a view of its last byte. */
  readonly #captured = new Set<Storage>();
  readonly #lastBytes: Uint8Array[] = [];
  #linked?: Linked;
  #background?: BackgroundList;

  /** The first `plannedBytes` of the workspace are the caller's to place values in. Temporaries follow them. */
  constructor(
    private readonly operation: string,
    operands: readonly View[],
    plannedBytes = 0,
  ) {
    this.#workspace = { buffer: this.#newSlot(), used: plannedBytes, byteLength: plannedBytes };
    this.operands = operands.map((view) => {
      const [buffer, base] = [this.#newSlot(), baseOf(view)];
      if (view.counts) return view;
      const offset = view.offset - base;
      const last = view.shape.includes(0) ? -1 : reach(view.shape, { ...view, offset })[1];
      const byteLength = byteRange(view.format.storageBits, 0, last)[1];
      return { ...view, offset, storage: { buffer, byteOffset: misalignmentOf(view, base), byteLength } };
    });
  }

  get workspaceBytes(): number {
    return this.#workspace.byteLength;
  }

  inWorkspace(spec: Spec, byteOffset: number): View {
    return viewOver({ buffer: this.#workspace.buffer, byteOffset, byteLength: bytesOf(this.operation, spec) }, spec);
  }

  /** Memory that each call allocates anew. */
  result(spec: Spec): View {
    const byteLength = bytesOf(this.operation, spec);
    this.#resultBytes.push(byteLength);
    return viewOver({ buffer: this.#newSlot(), byteOffset: 0, byteLength }, spec);
  }

  /** Adds work that depends on nothing but `views`. It is called now, and again in any call that takes one of its exits. */
  addStage(views: readonly View[], work: Stage['work']): void {
    let own: Command[] = [];
    try {
      reserving(this.#workspace, () => recording({ add: (command) => own.push(command) }, () => work(views)));
    } catch (error) {
      if (!(error instanceof NeedsValues)) throw error;
      own = [{}];
    }
    const stage = { views, work, end: this.#commands.length + own.length };
    for (const command of own) {
      if (!isJob(command)) this.#stageOfExit.set(this.#commands.length, stage);
      this.#add(command);
    }
  }

  /**
   * Adds a run of another plan, on operands that fit it, and gives the views that its `shown` then stand for. Its results lie
   * in this workspace. Copying commands takes far less time than lowering them again would.
   */
  include(other: Plan, operands: readonly View[], shown: readonly View[]): View[] {
    const take = (bytes: number): Storage => reserve(this.#workspace, bytes);
    if (!this.#includedWorkspaces.has(other)) this.#includedWorkspaces.set(other, take(other.workspaceBytes));
    const bindings = other.#bind(operands, this.#includedWorkspaces.get(other)!, take);
    const first = this.#commands.length;
    for (const [at, { views, work, end }] of other.#stageOfExit)
      this.#stageOfExit.set(first + at, { views: other.#bound(views, bindings), work, end: first + end });
    for (const command of other.#commands)
      this.#add(movedCommand(command, (storage) => boundStorage(storage, other.#slots, bindings)));
    return other.#bound(shown, bindings);
  }

  isInWorkspace({ storage }: View): boolean {
    return storage.buffer === this.#workspace.buffer;
  }

  /** Whether it was lowered for operands with these layouts, on the backend and threads that are in use. */
  fits(operands: readonly View[], { backend, threads }: ReturnType<typeof currentRuntime>): boolean {
    if (
      backend !== this.#runtime.backend ||
      threads !== this.#runtime.threads ||
      operands.length !== this.operands.length
    )
      return false;
    for (let at = 0; at < operands.length; at++) {
      const view = operands[at];
      const own = this.operands[at];
      if (view.format !== own.format || view.counts !== own.counts) return false;
      if (!sameShape(view.shape, own.shape) || !sameShape(view.strides, own.strides)) return false;
      const base = view.counts ? 0 : baseOf(view);
      if (view.offset - base !== own.offset || misalignmentOf(view, base) !== own.storage.byteOffset) return false;
    }
    return true;
  }

  /** Runs it on operands that fit, and gives the real views that `shown` stand for. */
  run(operands: readonly View[], workspace: Storage, shown: readonly View[] = []): View[] {
    const bindings = this.#bind(operands, workspace);
    for (let next = 0; next < this.#commands.length;) next = this.#resume(operands, bindings, next);
    return this.#bound(shown, bindings);
  }

  /**
   * The same, off the event loop where that is safe. Otherwise it lets the loop run between jobs, every few milliseconds.
   * `written` has the places of the operands that it may overwrite.
   */
  async runAsync(
    operands: readonly View[],
    workspace: Storage,
    shown: readonly View[],
    written: readonly number[],
  ): Promise<View[]> {
    const bindings = this.#bind(operands, workspace);
    if (!(await this.#runInBackground(operands, bindings, written))) await this.#runInSlices(operands, bindings);
    return this.#bound(shown, bindings);
  }

  /** Says whether it could. */
  async #runInBackground(operands: readonly View[], bindings: Bindings, written: readonly number[]): Promise<boolean> {
    const { backend, threads } = this.#runtime;
    if (!backend.linkAsync) return false;
    this.#checkLive(operands);
    const list = (this.#background ??= new BackgroundList(
      backend.linkAsync,
      this.#commands,
      this.#slots,
      [...this.#captured],
      threads,
    ));
    const uses = this.operands.map(({ storage }, at) => ({
      slot: WORKSPACE + 1 + at,
      storage: boundStorage(storage, this.#slots, bindings),
    }));
    const safe = list.withCopies(bindings, uses);
    if (!safe) return false;
    for (let next = 0; next < this.#commands.length;) {
      next = await list.run(safe, next);
      if (next < this.#commands.length) next = this.#takeExit(next, safe);
    }
    for (const at of written) checkLive(this.operation, operands[at].storage);
    for (const at of written) copyBack(uses[at], bindings, safe);
    return true;
  }

  async #runInSlices(operands: readonly View[], bindings: Bindings): Promise<void> {
    for (let next = 0; next < this.#commands.length;) {
      await nextTurn();
      const deadline = performance.now() + SLICE_MS;
      while (next < this.#commands.length && performance.now() <= deadline)
        next = this.#resume(operands, bindings, next, deadline);
    }
  }

  #add(command: Command): void {
    for (const { storage } of isJob(command) ? command.regions : [])
      if (storage && !this.#slots.has(storage.buffer)) this.#capture(storage);
    this.#commands.push(command);
  }

  #capture(storage: Storage): void {
    if (this.#captured.has(storage) || storage.byteLength === 0) return;
    checkLive(this.operation, storage);
    this.#captured.add(storage);
    this.#lastBytes.push(new Uint8Array(storage.buffer, storage.byteOffset + storage.byteLength - 1, 1));
  }

  #bind(operands: readonly View[], workspace: Storage, take?: (bytes: number) => Storage): Bindings {
    const bindings = new Array<Bindings[number]>(this.#slots.size);
    bindings[WORKSPACE] = workspace;
    for (let at = 0; at < operands.length; at++) {
      const view = operands[at];
      bindings[WORKSPACE + 1 + at] = {
        buffer: view.storage.buffer,
        byteOffset: byteOf(view, baseOf(view)) - this.operands[at].storage.byteOffset,
        lease: view.storage.lease,
      };
    }
    let slot = WORKSPACE + 1 + operands.length;
    for (const bytes of this.#resultBytes) bindings[slot++] = take?.(bytes) ?? allocateStorage(this.operation, bytes);
    return bindings;
  }

  /** Gives the command to go on from. Any other code may have run since the last time, so the buffers are checked afresh. */
  #resume(operands: readonly View[], bindings: Bindings, first: number, deadline?: number): number {
    this.#checkLive(operands);
    const { at, exited } = launchLinked(
      (this.#linked ??= this.#link()),
      bindings,
      first,
      this.#commands.length,
      deadline,
    );
    return exited ? this.#takeExit(at, bindings) : at;
  }

  #checkLive(operands: readonly View[]): void {
    for (const { storage } of operands) checkLive(this.operation, storage);
    if (!areAllThere(this.#lastBytes)) for (const storage of this.#captured) checkLive(this.operation, storage);
  }

  /** Does a stage the usual way, and gives the command after it. */
  #takeExit(at: number, bindings: Bindings): number {
    const stage = this.#stageOfExit.get(at)!;
    withTemporaries(() => stage.work(this.#bound(stage.views, bindings)));
    return stage.end;
  }

  #bound(views: readonly View[], bindings: Bindings): View[] {
    return views.map((view) => ({ ...view, storage: boundStorage(view.storage, this.#slots, bindings) }));
  }

  #link(): Linked {
    const { backend, threads } = this.#runtime;
    return backend.link(this.#commands, this.#slots, threads);
  }

  #newSlot(): ArrayBuffer {
    const buffer = new ArrayBuffer(0);
    this.#slots.set(buffer, this.#slots.size);
    return buffer;
  }
}

/** The plans of one piece of work for the layouts that it has lately met, each with whatever its maker keeps beside it. */
export class RecentPlans<Entry extends { readonly plan: Plan }> {
  static readonly #MOST = 8;
  #entries: Entry[] = [];

  find(operands: readonly View[], matches?: (entry: Entry) => boolean): Entry | undefined {
    const runtime = currentRuntime();
    for (const entry of this.#entries)
      if (entry.plan.fits(operands, runtime) && (matches?.(entry) ?? true)) return entry;
    return undefined;
  }

  add(entry: Entry): Entry {
    this.#entries = [entry, ...this.#entries.slice(0, RecentPlans.#MOST - 1)];
    return entry;
  }
}
