/** The shaders that one traced call runs, over slots that get their buffers when it does. */
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { byteLengthOf } from '../formats/format.js';
import type { Storage } from '../kernels/job.js';
import type { View } from '../kernels/view.js';
import { NO_STORAGE, viewOver } from '../ops/buffers.js';
import type { Spec } from '../ops/shapes.js';
import { refuse64Bits } from './wgsl/lanes.js';
import { Shader, type Abilities, type Binding, type Status } from './wgsl/shader.js';

export interface Dispatch {
  readonly name: string;
  readonly source: string;
  readonly groups: number;
  readonly bindings: readonly Binding[];
  readonly uniforms: readonly (number | View)[];
}

/** Shaders count elements in 32 bits, with room to overshoot. */
const MOST_ELEMENTS = 0x7fffffff;

export function checkCount(shape: readonly number[]): void {
  if (product(shape) <= MOST_ELEMENTS) return;
  throw new DemitensorError('TOO_LARGE', `gpu: shape ${show(shape)} has over 2^31 - 1 elements; work on slices of it`);
}

/** The bytes of a tensor that a device can bind. */
export function bytesOnDevice({ format, shape }: Spec, { mostBytes }: Abilities): number {
  if (format.bits === 64) throw refuse64Bits(`a tensor of shape ${show(shape)} is ${format.name}`);
  checkCount(shape);
  const bytes = byteLengthOf(format, product(shape));
  if (bytes <= mostBytes) return bytes;
  throw new DemitensorError(
    'TOO_LARGE',
    `gpu: ${format.name} of shape ${show(shape)} takes ${bytes} bytes, and this device binds at most ${mostBytes}; work on slices of it`,
  );
}

const slotOf = (byteLength: number): Storage => ({ ...NO_STORAGE, byteLength });

export class ShaderPlan {
  readonly dispatches: Dispatch[] = [];
  readonly status: Status = { storage: slotOf(4), refusals: [] };

  constructor(readonly abilities: Abilities) {}

  /** A contiguous view of a new slot. */
  temporary(spec: Spec): View {
    return viewOver(slotOf(bytesOnDevice(spec, this.abilities)), spec);
  }

  /** `write` fills in a shader, and says how many workgroups run it. */
  dispatch(name: string, write: (shader: Shader) => number): void {
    const shader = new Shader(this.abilities, this.status);
    const groups = write(shader);
    if (groups === 0) return;
    const { bindings, uniforms } = shader;
    if (bindings.length > this.abilities.mostBuffers) throw new Error(`${name} would bind ${bindings.length} buffers`);
    this.dispatches.push({ name, source: shader.source(groups), groups, bindings, uniforms });
  }
}
