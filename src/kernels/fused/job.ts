import { clamp, product, roundUp, times } from '../../core/numbers.js';
import { byteLengthOf, isPacked } from '../../formats/format.js';
import { codeType } from '../codecs/lanes.js';
import type { Chunking, Job, Region } from '../job.js';
import { isContiguous, regionOf, strideAlong, type View } from '../view.js';
import { LONGEST_ROW } from './along-rows.js';
import { buildFused } from './kernel.js';
import { LONGEST_SEGMENT, type Port } from './segment.js';
import { nameTerms, termsUnder, type InputTerm, type Term } from './terms.js';

/** Smaller chunks cost more to hand out than they save. */
const SMALLEST_CHUNK = 1 << 15;
/** Large enough that threads seldom fault on the same huge page of a new result. */
const LARGEST_CHUNK = 1 << 20;
const CHUNKS_WANTED = 16;
const HUGE_BYTES = 1 << 24;
const STAGING_BYTES = 1 << 18;
/** A run shorter than this wastes most of a vector. */
const SHORT_RUN = 8;

export interface Output {
  readonly term: Term;
  /** Of the index space's shape, or of that with 1 on the reduced axes. */
  readonly view: View;
}

export interface Fused {
  /** Not empty. */
  readonly shape: readonly number[];
  /** The reduced axes. */
  readonly axes?: readonly number[];
  readonly outputs: readonly Output[];
}

/** An axis to loop over: one or more of the index space's that every view walks as one. */
export interface Line {
  size: number;
  /** The innermost of them; -1 for a line of one element that only fills a place. */
  axis: number;
}

/** Orders axes as `lead` lies in memory, drops those of size 1, and merges neighbours where all views allow. */
function linesOf(shape: readonly number[], axes: number[], views: readonly View[], lead: View): Line[] {
  const rank = shape.length;
  const distance = (axis: number): number => Math.abs(strideAlong(lead, axis, rank)) || Infinity;
  if (axes.length > 1) axes.sort((left, right) => distance(right) - distance(left) || 0);
  const lines: Line[] = [];
  for (const axis of axes) {
    const outer = lines.at(-1);
    if (
      outer &&
      views.every((view) => strideAlong(view, outer.axis, rank) === strideAlong(view, axis, rank) * shape[axis])
    ) {
      outer.size *= shape[axis];
      outer.axis = axis;
    } else {
      lines.push({ size: shape[axis], axis });
    }
  }
  return lines.length > 0 ? lines : [{ size: 1, axis: -1 }];
}

/** The kept lines and then the reduced ones. The last view is an output. */
export function arrange(
  { shape, axes = [] }: Fused,
  views: readonly View[],
  reduces: boolean,
): { lines: Line[]; keptRank: number; alongRows: boolean } {
  const lead = reduces
    ? views.reduce((a, b) => (product(b.shape) > product(a.shape) && !b.counts ? b : a))
    : views.at(-1)!;
  const among = (reduced: boolean): number[] =>
    times(shape.length, (axis) => axis).filter(
      (axis) => shape[axis] > 1 && (reduces && axes.includes(axis)) === reduced,
    );
  const kept = linesOf(shape, among(false), views, lead);
  if (!reduces) return { lines: kept, keptRank: kept.length, alongRows: false };
  const reduced = linesOf(shape, among(true), views, lead);
  const [across, along] = [kept, reduced].map((lines) => lines.at(-1)!);
  const distance = ({ axis }: Line): number => Math.abs(strideAlong(lead, axis, shape.length)) || Infinity;
  const alongRows =
    Math.min(along.size, across.size) < SHORT_RUN ? along.size >= across.size : distance(along) <= distance(across);
  return { lines: [...kept, ...reduced], keptRank: kept.length, alongRows };
}

/** The longest row that one kernel takes: past it, threads would have nothing to share, or Wasm too much to copy. */
export function longestRow(fused: Fused): number {
  const inputs = termsUnder(fused.outputs.map(({ term }) => term)).filter((term) => term.kind === 'input');
  return arrange(
    fused,
    [...inputs, ...fused.outputs].map(({ view }) => view),
    true,
  ).alongRows
    ? LONGEST_ROW
    : 1 << 12;
}

/** Whether the last view, the only output, is better written past the cache. In place its lines are read anyway. */
function isHuge(views: readonly View[], runLength: number): boolean {
  const { format, shape, storage } = views.at(-1)!;
  const large = runLength >= LONGEST_SEGMENT && !isPacked(format) && byteLengthOf(format, product(shape)) >= HUGE_BYTES;
  return large && views.findIndex((view) => view.storage.buffer === storage.buffer) === views.length - 1;
}

/** A step or two on a type that the machine has costs less than a copy of its operands. */
function outweighsCopying(terms: readonly Term[]): boolean {
  const steps = terms.filter((term) => term.kind === 'map');
  const isNarrowFloat = ({ format }: Term): boolean => format.kind === 'float' && format.bits < 32;
  const drawsNoise = terms.some((term) => term.kind === 'input' && term.view.counts);
  return (
    steps.length > 2 ||
    drawsNoise ||
    steps.some(({ costly }) => costly) ||
    (steps.length > 0 && terms.some(isNarrowFloat))
  );
}

/** Chunks of whole rows. `multiple` rows go together, to fill vectors and bytes. */
function planRows(shape: readonly number[], keptRank: number, multiple: number): Chunking {
  let [rows, rowLength] = [1, 1];
  shape.forEach((size, axis) => (axis < keptRank ? (rows *= size) : (rowLength *= size)));
  const elements = clamp(roundUp((rows * rowLength) / CHUNKS_WANTED, SMALLEST_CHUNK), SMALLEST_CHUNK, LARGEST_CHUNK);
  const rowsPerChunk = multiple === Infinity ? rows : roundUp(elements / rowLength, multiple);
  return { chunks: Math.ceil(rows / rowsPerChunk), scalars: [rows, rowsPerChunk, rowLength] };
}

export function fusedJob(fused: Fused): Job {
  const { outputs } = fused;
  const terms = termsUnder(outputs.map(({ term }) => term));
  const inputs = terms.filter((term) => term.kind === 'input');
  const views = [...inputs, ...outputs].map(({ view }) => view);
  const reduces = terms.some(({ kind }) => kind === 'reduce');
  const { lines, keptRank, alongRows } = arrange(fused, views, reduces);
  const vectorAxis = (alongRows ? lines.length : keptRank) - 1;
  const shape = lines.map(({ size }) => size);
  if (alongRows && product(shape.slice(keptRank)) > LONGEST_ROW) throw new Error('a row is too long for one kernel');
  const regions: Region[] = views.map((view, at) =>
    regionOf(
      view,
      lines.map(({ axis }) => strideAlong(view, axis, fused.shape.length)),
      at < inputs.length ? 'read' : 'written',
    ),
  );
  const ports = views.map(({ format, counts }, region): Port => {
    const stride = regions[region].strides[vectorAxis];
    const term = region < inputs.length ? inputs[region] : outputs[region - inputs.length].term;
    // An output that does not move has one element written at a time, and a lone element is consecutive.
    const unit = stride === 1 || (stride === 0 && (region >= inputs.length || shape[vectorAxis] === 1));
    const huge =
      region === inputs.length && outputs.length === 1 && !reduces && unit && isHuge(views, shape[vectorAxis]);
    return { term, region, format, counts, huge, walk: unit ? 'unit' : stride === 0 ? 'fixed' : 'any' };
  });
  const written = ports.slice(inputs.length);
  const perRow = ({ region }: Port): boolean =>
    reduces && regions[region].strides.slice(keptRank).every((stride) => stride === 0);

  let name = nameTerms(terms, (term: InputTerm) => `${term.view.counts ?? ''}${ports[inputs.indexOf(term)].walk}`);
  for (const port of written)
    name += `${perRow(port) ? 'row' : port.huge ? 'huge' : ''}${port.walk}_${terms.indexOf(port.term)}:${port.format.name},`;
  // Threads must not share a byte. Chunks of a contiguous output end on byte boundaries.
  const serial = outputs.some(({ view }) => isPacked(view.format) && (reduces || !isContiguous(view)));
  const multiple = serial ? Infinity : alongRows ? 1 : LONGEST_SEGMENT / 2;
  return {
    name: `${name}rank${keptRank}${reduces ? `${alongRows ? 'along' : 'across'}${shape.length - keptRank}` : ''}`,
    build: (b) =>
      buildFused(b, {
        terms,
        rank: shape.length,
        keptRank,
        alongRows,
        inputs: ports.slice(0, inputs.length),
        outputs: written.filter((port) => !perRow(port)),
        rowOutputs: written.filter(perRow),
        laneType: codeType(...terms.map(({ format }) => format)),
      }),
    shape,
    regions,
    plan: (piece) => planRows(piece, keptRank, multiple),
    cut: {
      bytes: STAGING_BYTES,
      shared: outweighsCopying(terms),
      multiple: (axis) => (axis >= keptRank ? Infinity : axis === vectorAxis ? 64 : 1),
    },
  };
}
