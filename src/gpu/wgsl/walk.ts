/** Finds views' elements at the points of an index space, a run of neighbours along one line at a time. */
import { times } from '../../core/numbers.js';
import type { Line } from '../../kernels/fused/job.js';
import { strideAlong, type View } from '../../kernels/view.js';
import { codesPerRun, isOnDevice, readCode, readRun } from './memory.js';
import type { Shader } from './shader.js';

/** Each of its elements lies further on by `stride` times the int32 that `indices` has at the same point. */
export interface GatheredView extends View {
  readonly gather?: { readonly indices: View; readonly stride: number };
}

/** An index for each line. An absent one is zero. */
export type Point = readonly (string | undefined)[];

/** How views lie along the lines of an index space. */
export class Lines {
  constructor(
    /** Of the shape that the views broadcast to. */
    private readonly rank: number,
    readonly lines: readonly Line[],
  ) {}

  stridesOf(view: View): number[] {
    return this.lines.map(({ axis, size }) => (size === 1 ? 0 : strideAlong(view, axis, this.rank)));
  }

  /** Whether runs of so many along a line, from indices that are multiples of that, are whole words of memory. */
  hasRuns(view: GatheredView, count: number, line = this.lines.length - 1): boolean {
    const strides = this.stridesOf(view);
    const steps = [view.offset, view.gather?.stride ?? 0, ...strides.toSpliced(line, 1)];
    const straight = isOnDevice(view) && strides[line] === 1 && !this.gathersAlong(view, line);
    return straight && count % codesPerRun(view.format) === 0 && steps.every((step) => step % count === 0);
  }

  protected gathersAlong({ gather }: GatheredView, line: number): boolean {
    return gather !== undefined && this.stridesOf(gather.indices)[line] !== 0;
  }
}

export const eachAxis = (shape: readonly number[]): Line[] => shape.map((size, axis) => ({ size, axis }));

export class Walk extends Lines {
  constructor(
    private readonly shader: Shader,
    rank: number,
    lines: readonly Line[],
  ) {
    super(rank, lines);
  }

  static over(shader: Shader, shape: readonly number[]): Walk {
    return new Walk(shader, shape.length, eachAxis(shape));
  }

  /** The indices of lines `first` up to `end` at a row-major position among them. */
  unravel(position: string, first = 0, end = this.lines.length): string[] {
    const { shader, lines } = this;
    const indices: string[] = [];
    let rest = position;
    for (let line = end - 1; line > first; line--) {
      const size = shader.uniform(lines[line].size);
      const outer = shader.let(`${rest} / ${size}`);
      indices.unshift(shader.let(`${rest} - ${outer} * ${size}`));
      rest = outer;
    }
    return end > first ? [rest, ...indices] : [];
  }

  address(view: GatheredView, point: Point): string {
    const { shader } = this;
    const parts = this.stridesOf(view).flatMap((stride, line) => {
      if (stride === 0 || !point[line]) return [];
      return stride === 1 ? `(${point[line]})` : `(${point[line]}) * ${shader.uniform(stride)}`;
    });
    if (view.offset !== 0 && isOnDevice(view)) parts.push(shader.uniform(view.offset));
    if (view.gather) parts.push(`${this.read(view.gather.indices, point)[0]} * ${shader.uniform(view.gather.stride)}`);
    return shader.let(parts.join(' + ') || '0u');
  }

  /** The codes of a run. Those past the end of the line are arbitrary. */
  read(view: GatheredView, point: Point, count = 1, line = this.lines.length - 1): string[] {
    const { shader } = this;
    if (count > 1 && this.gathersAlong(view, line))
      return times(count, (at) => this.read(view, point.with(line, `${point[line]} + ${at}u`))[0]);
    const address = this.address(view, point);
    if (count > 1 && this.hasRuns(view, count, line)) return readRun(shader, view, address, count);
    const first = readCode(shader, view, address);
    const stride = count > 1 ? this.stridesOf(view)[line] : 0;
    const step = stride === 0 ? undefined : shader.uniform(stride);
    return times(count, (at) =>
      at > 0 && step ? readCode(shader, view, shader.let(`${address} + ${at}u * ${step}`)) : first,
    );
  }
}
