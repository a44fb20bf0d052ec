/** The inner loop of a fused kernel: a run of elements along one axis, with any strides, broadcasting and packing. */
import { isPacked } from '../../formats/format.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { IntegerLanes, Value } from '../../ir/nodes.js';
import { decode } from '../codecs/decode.js';
import type { Lanes } from '../codecs/lanes.js';
import type { Frame } from '../frame.js';
import { foldVectors, type VectorLoop } from '../vector-loop.js';
import type { View } from '../view.js';
import { codeBytes, rowReader, writeRow, type Row } from './row.js';
import { gather, scatter, type Run } from './staging.js';
import { argsOf, codesOf, evaluate, termsUnder, type Term } from './terms.js';

/** An input or output, and how it moves along the vector axis: by one element, not at all, or by any stride. */
export interface Port extends Pick<View, 'format' | 'counts'> {
  /** What it gives, or what it is given. */
  readonly term: Term;
  readonly region: number;
  readonly walk: 'unit' | 'fixed' | 'any';
  /** For the only output: it is consecutive, and too large to be in cache when it is next read. */
  readonly huge?: boolean;
}

/** Staged operands move through buffers that stay in the first-level cache. It is also the block size of sums. */
export const LONGEST_SEGMENT = 1024;

export function isStaged({ format, walk }: Port): boolean {
  return walk === 'any' || isPacked(format);
}

/** A page ahead, since hardware prefetchers stop at the end of one. */
const PREFETCH_BYTES = 4096;

export interface SegmentWork {
  /** Where it starts, on the leading axes. */
  readonly indices: readonly Value[];
  readonly count: Value;
  readonly outputs: readonly Port[];
  /** Further terms that `step` evaluates. */
  readonly wanted?: readonly Term[];
  /** Terms that earlier passes finished: the same for all elements, or loaded for each vector. */
  readonly uniform?: ReadonlyMap<Term, Lanes>;
  readonly varying?: ReadonlyMap<Term, (at: Value) => Lanes>;
  /** Operands to prefetch along the way, and where. By default, what follows each one that is read. */
  readonly ahead?: readonly { readonly port: Port; readonly indices: readonly Value[] }[];
  readonly carried?: VectorLoop['carried'];
  readonly rare?: VectorLoop['rare'];
  readonly step?: (known: Map<Term, Lanes>, at: Value, carried: Value[], left?: Value) => readonly Value[];
}

export class Segments {
  readonly #buffers = new Map<Port, Value>();

  constructor(
    private readonly b: Builder,
    private readonly frame: Frame,
    private readonly inputs: readonly Port[],
    outputs: readonly Port[],
    private readonly vectorAxis: number,
    readonly laneType: IntegerLanes,
  ) {
    for (const port of [...inputs, ...outputs]) {
      if (isStaged(port)) this.#buffers.set(port, b.reserve(LONGEST_SEGMENT * codeBytes(port.format)));
    }
  }

  /** Evaluates terms over `count` elements, writes the outputs, and gives the carried values. */
  run({
    indices,
    count,
    outputs,
    wanted = [],
    uniform,
    varying = new Map(),
    ahead = [],
    carried,
    rare,
    step,
  }: SegmentWork): Value[] {
    const { b, laneType } = this;
    const terms = termsUnder(
      [...outputs.map(({ term }) => term), ...wanted],
      (term) => term.kind !== 'reduce' && !varying.has(term),
    );
    const hoisted = new Map(uniform);
    const readers = this.inputs
      .filter(({ term }) => terms.includes(term))
      .map((port) => {
        if (isStaged(port)) gather(b, this.#run(port, indices, count), this.#buffers.get(port)!);
        const read = rowReader(b, this.#row(port, indices), laneType);
        if (port.walk === 'fixed') hoisted.set(port.term, decode(b, port.format, read(count)));
        return { port, read };
      });
    for (const term of terms)
      if (term.kind === 'map' && argsOf(term).every((arg) => hoisted.has(arg))) evaluate(b, term, hoisted);
    const streamed = readers.filter(({ port }) => port.walk === 'unit' && !isStaged(port) && !port.counts);
    const prefetched =
      ahead.length > 0
        ? ahead.map(({ port, indices: where }) => this.#row(port, where))
        : streamed.map(({ port }) => ({ ...port, address: b.add(this.#row(port, indices).address, PREFETCH_BYTES) }));
    const rows = outputs.map((port) => this.#row(port, indices));

    const bypassBytes = outputs.length === 1 ? this.#bypassBytes(outputs[0]) : 0;
    const loop = {
      count,
      lanes: b.lanes(laneType),
      carried,
      rare,
      fewestCopies: bypassBytes && CACHE_LINE / bypassBytes,
    };
    const result = foldVectors(b, loop, (at, sofar, left, inMainLoop) => {
      const known = new Map(hoisted);
      for (const [term, load] of varying) known.set(term, load(at));
      for (const { address, format } of prefetched) b.prefetch(b.advance(address, at, codeBytes(format)));
      for (const { port, read } of readers)
        if (!known.has(port.term)) known.set(port.term, decode(b, port.format, read(at, left)));
      outputs.forEach(({ term, format }, which) => {
        const codes = b.bitcast(codesOf(b, term, known), laneType);
        if (!bypassBytes || !inMainLoop) return writeRow(b, rows[which], laneType, at, codes, left);
        b.storeBypassingCache(
          b.advance(rows[which].address, at, codeBytes(format)),
          b.narrow(codes, codeBytes(format)),
          bypassBytes,
        );
      });
      return step?.(known, at, sofar, left) ?? [];
    });
    for (const port of outputs)
      if (isStaged(port)) scatter(b, this.#run(port, indices, count), this.#buffers.get(port)!);
    return result;
  }

  /** Shortens a segment that would write past the cache from inside a line, so that the next starts on one. */
  alignedCount(output: Port, indices: readonly Value[], count: Value): Value {
    const { b } = this;
    if (!this.#bypassBytes(output)) return count;
    const toLine = b.and(b.sub(0, this.#row(output, indices).address), CACHE_LINE - 1);
    return b.select(toLine, b.min(b.max(b.div(toLine, codeBytes(output.format)), 1), count), count);
  }

  /** The size of an output's stores if they bypass the cache, and otherwise 0. */
  #bypassBytes({ huge, format }: Port): number {
    const bytes = this.b.lanes(this.laneType) * codeBytes(format);
    return huge && this.b.target.controlsCache && bytes >= 16 ? bytes : 0;
  }

  #run({ format, region, walk, counts }: Port, indices: readonly Value[], count: Value): Run {
    return {
      format,
      counts,
      base: this.frame.address(region),
      first: this.frame.element(region, indices),
      stride: walk === 'unit' ? undefined : this.frame.stride(region, this.vectorAxis),
      count: walk === 'fixed' ? this.b.constant('int', 1) : count,
    };
  }

  #row(port: Port, indices: readonly Value[]): Row {
    const { format, region, counts } = port;
    const repeats = port.walk === 'fixed';
    if (isStaged(port)) return { format, repeats, address: this.#buffers.get(port)! };
    const first = this.frame.element(region, indices);
    return {
      format,
      repeats,
      counts,
      address: counts ? first : this.b.advance(this.frame.address(region), first, codeBytes(format)),
    };
  }
}
