/** Runs a program: gives its slots buffers for as long as each is needed, and submits its shaders as one batch. */
import { checkLive } from '../backends/launch.js';
import { DemitensorError } from '../core/errors.js';
import { roundUp } from '../core/numbers.js';
import type { Storage } from '../kernels/job.js';
import type { View } from '../kernels/view.js';
import type { Refusal } from '../ops/checks.js';
import { BoundedCache } from '../runtime/cache.js';
import type { Program } from './lowering.js';
import { firstFailure, type Outcome } from './outcomes.js';
import type { Dispatch } from './plan.js';
import type { Memory } from './pool.js';
import type { Pipeline, Resident, Session } from './session.js';
import { MOST_GROUPS } from './wgsl/shader.js';

/** Every device can bind uniforms at multiples of this. */
const UNIFORM_ALIGNMENT = 256;
/** A loop that feeds its results back takes turns among a few sets of buffers. */
const MOST_BIND_GROUPS = 8;

interface Stage extends Pipeline {
  readonly dispatch: Dispatch;
  /** Of its uniforms, in bytes. */
  readonly offset: number;
  readonly size: number;
  readonly bindGroups: BoundedCache<GPUBindGroup>;
  /** The slots that no later stage uses. */
  readonly dying: Storage[];
}

function codeOf({ storage, format, offset }: View): number {
  checkLive('gpu', storage);
  const size = format.storageBits / 8;
  return new Uint8Array(storage.buffer, storage.byteOffset + offset * size, size).reduceRight(
    (code, byte) => 256 * code + byte,
  );
}

export class Runner {
  readonly #stages: Stage[] = [];
  readonly #words: Uint32Array;
  /** Where the host's scalars go among the words. */
  readonly #scalars: [number, View][] = [];
  readonly #compiled: Outcome;

  constructor(
    private readonly session: Session,
    private readonly program: Program,
  ) {
    const { plan, results } = program;
    let offset = 0;
    for (const dispatch of plan.dispatches) {
      const size = roundUp(4 * dispatch.uniforms.length, UNIFORM_ALIGNMENT);
      this.#stages.push({
        ...session.pipelineOf(dispatch),
        dispatch,
        offset,
        size,
        bindGroups: new BoundedCache(MOST_BIND_GROUPS),
        dying: [],
      });
      offset += size;
    }
    this.#compiled = firstFailure(this.#stages.map(({ outcome }) => outcome));
    this.#words = new Uint32Array(offset / 4);
    const later = new Set([plan.status, ...results].map(({ storage }) => storage));
    for (const { dispatch, offset: start, dying } of this.#stages.toReversed()) {
      dispatch.uniforms.forEach((value, at) =>
        typeof value === 'number' ? (this.#words[start / 4 + at] = value) : this.#scalars.push([start / 4 + at, value]),
      );
      for (const { storage } of dispatch.bindings) {
        if (!later.has(storage)) dying.push(storage);
        later.add(storage);
      }
    }
  }

  /** Each result is a new holder of its buffer. */
  run(inputs: readonly (Resident | View)[]): Resident[] {
    const { session, program } = this;
    const held = new Map<Storage, Memory>();
    const outcomes = new Set<Outcome | undefined>();
    const hold = (slot: Storage, input: Resident | View): void => {
      const { memory, outcome } = 'memory' in input ? (input.memory.holders++, input) : session.upload('gpu', input);
      held.set(slot, memory);
      outcomes.add(outcome);
    };
    const memoryOf = (slot: Storage): Memory => {
      if (!held.has(slot)) outcomes.add(held.set(slot, session.pool.take(slot.byteLength)).get(slot)!.outcome);
      return held.get(slot)!;
    };
    const uniforms = session.pool.take(this.#words.byteLength, 'uniform');
    try {
      for (const [at, view] of this.#scalars) this.#words[at] = codeOf(view);
      program.parameters.forEach((slot, at) => hold(slot, inputs[at]));
      for (const [slot, view] of program.captured) hold(slot, view);
      for (const slot of program.overwritten) {
        // Its holders are the donated tensor and this call, unless another tensor or argument shows it too.
        const shared = held.get(slot);
        if (!shared || shared.holders <= 2) continue;
        held.delete(slot);
        const { buffer } = memoryOf(slot);
        outcomes.add(
          session.submit((encoder) =>
            encoder.copyBufferToBuffer(shared.buffer, 0, buffer, 0, roundUp(slot.byteLength, 4)),
          ),
        );
        session.pool.release(shared);
      }
      outcomes.add(session.write(uniforms, new Uint8Array(this.#words.buffer))).add(this.#compiled);

      const { status } = program.plan;
      const word = status.refusals.length > 0 ? memoryOf(status.storage) : undefined;
      const submitted = session.submit((encoder) => {
        if (word) encoder.clearBuffer(word.buffer);
        const pass = encoder.beginComputePass();
        for (const stage of this.#stages) {
          this.#encode(
            pass,
            stage,
            uniforms,
            stage.dispatch.bindings.map(({ storage }) => memoryOf(storage)),
          );
          for (const slot of stage.dying) {
            session.pool.release(held.get(slot)!);
            held.delete(slot);
          }
        }
        pass.end();
      });
      const memories = program.results.map(({ storage }) => memoryOf(storage));
      const outcome = firstFailure([...outcomes, submitted, word && this.#refusal(word)]);
      return program.results.map(
        ({ format, shape }, at) => (memories[at].holders++, { format, shape, memory: memories[at], outcome }),
      );
    } finally {
      for (const memory of [uniforms, ...held.values()]) session.pool.release(memory);
      session.pool.trim();
    }
  }

  #encode(pass: GPUComputePassEncoder, stage: Stage, uniforms: Memory, memories: readonly Memory[]): void {
    const { pipeline, layout, offset, size, dispatch, bindGroups } = stage;
    const bindGroup = bindGroups.get([uniforms, ...memories].map(({ id }) => id).join(), () => {
      const resources = [{ buffer: uniforms.buffer, offset, size }, ...memories.map(({ buffer }) => ({ buffer }))];
      return this.session.device.createBindGroup({
        layout,
        entries: resources.map((resource, binding) => ({ binding, resource })),
      });
    });
    const layers = Math.ceil(dispatch.groups / MOST_GROUPS);
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(Math.ceil(dispatch.groups / layers), layers);
  }

  async #refusal(word: Memory): Outcome {
    const status = new Int32Array(1);
    const failure = await this.session.fetch(word, 0, new Uint8Array(status.buffer));
    if (failure || status[0] === 0) return failure;
    // After a failed submission, which is reported first, the word was never cleared.
    const refusal = this.program.plan.status.refusals[~status[0]] as Refusal | undefined;
    return refusal && new DemitensorError(refusal.code, refusal.message);
  }
}
