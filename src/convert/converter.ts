/** Turns the steps of a plan into tensors to write, and keeps what each has lost. */
import { BufferRing, ChunkReader } from '../io/chunks.js';
import type { OutgoingTensor } from '../io/format.js';
import type { Advance } from '../io/progress.js';
import type { Step } from '../reports/planning/plan.js';
import type { SchemeTarget } from '../reports/planning/target.js';
import { ValueReader } from '../reports/values.js';
import { totalLoss, type Loss } from '../tensor/statistics.js';
import type { Rounded } from './calibration/calibrating.js';
import { outgoingCast } from './casting.js';
import type { Importance } from './llama/imatrix.js';
import { outgoingAs, outgoingQuantized } from './quantizing.js';
import type { Task } from './task.js';

export class Converter {
  /** Of each tensor that is converted. */
  readonly losses = new Map<Step, Loss>();
  readonly #shared: Omit<Task, 'step' | 'addLoss'>;
  readonly #importance?: Importance;
  /** Not the values' reader, which may go over a whole tensor while a copy's last chunk is still being written. */
  readonly #copier = new ChunkReader();

  constructor(file: string, advance: Advance, importance?: Importance) {
    this.#importance = importance;
    this.#shared = { file, reader: new ValueReader(file), results: new BufferRing(2), advance };
  }

  outgoing(step: Step): OutgoingTensor {
    const { target } = step;
    if (!target) return this.#copy(step);
    this.losses.set(step, totalLoss([]));
    const addLoss = (part: Loss): void => void this.losses.set(step, totalLoss([this.losses.get(step)!, part]));
    const task = { ...this.#shared, step, addLoss };
    return target.scheme
      ? outgoingQuantized(task, target, this.#importance?.get(step.stored.name))
      : outgoingCast(task, target);
  }

  /** For a step whose codes calibration has chosen. */
  rounded(step: Step, { codes, loss }: Rounded): OutgoingTensor {
    const { file, advance } = this.#shared;
    this.losses.set(step, loss);
    return outgoingAs(file, step.stored, step.target as SchemeTarget, async function* () {
      yield await codes();
      advance(step.stored.byteLength);
    });
  }

  #copy({ stored }: Step): OutgoingTensor {
    const { advance } = this.#shared;
    const copy = this.#copier.copyOf(stored);
    async function* chunks(): AsyncGenerator<Uint8Array> {
      for await (const chunk of copy.chunks()) {
        advance(chunk.length);
        yield chunk;
      }
    }
    return { ...copy, chunks };
  }
}
