/** One input on its way to one output. */
import { sum } from '../core/numbers.js';
import type { Output } from '../io/bytes/sink.js';
import { describeEntry, type OutgoingTensor, type StoredTensor } from '../io/format.js';
import type { Metadata } from '../io/metadata.js';
import { advancing } from '../io/progress.js';
import { GGUF } from '../io/registry.js';
import { withFileType } from '../reports/planning/file-type.js';
import type { Step } from '../reports/planning/plan.js';
import type { Rounded } from './calibration/calibrating.js';
import { Converter } from './converter.js';
import { placeFor, type Place } from './destination.js';
import type { Input } from './input.js';
import { withImatrixKeys, type Imatrix } from './llama/imatrix.js';
import type { ConversionOptions } from './options.js';
import { createReport, type ConversionReport } from './report.js';
import { obstacleOf, planSteps } from './steps.js';

/** A tensor with no bytes, for a writer that is only asked how long its file would be. */
function hollow(tensor: OutgoingTensor): OutgoingTensor {
  const { quantization, members, markers } = tensor;
  const companions = new Map(Array.from(quantization?.companions ?? [], ([role, each]) => [role, hollow(each)]));
  return {
    ...tensor,
    quantization: quantization && { ...quantization, companions },
    members: members?.map(hollow),
    markers: markers?.map(hollow),
    chunks: () => [],
  };
}

export class Conversion {
  /** `file` has those tensors of `whole` that are written. */
  constructor(
    readonly whole: Input,
    readonly file: Input,
    readonly output: Output,
    readonly place: Place,
    readonly options: ConversionOptions,
    readonly imatrix?: Imatrix,
  ) {}

  /** `changes` take the place of some options. */
  plan(changes: ConversionOptions = {}): Step[] {
    const options = { ...this.options, ...changes };
    const hasImportance = this.imatrix !== undefined || Boolean(options.calibrate);
    const steps = planSteps(this.whole, options, {
      chosen: this.file.tensors,
      format: this.place.format,
      hasImportance,
    });
    return this.place.adapt?.(steps) ?? steps;
  }

  /** The bytes of all that these steps would write. */
  async sizeOf(steps: readonly Step[]): Promise<number> {
    const converter = new Converter(this.file.name, () => {});
    const tensors = steps.map((step) => converter.outgoing(step));
    const markers = new Map(tensors.flatMap(({ markers = [] }) => markers.map((each) => [each.name, each])));
    let bytes = sum([...tensors, ...markers.values()].map((each) => describeEntry(each).byteLength));
    const done = async (): Promise<void> => {};
    const counting = (name: string): Output => ({
      name,
      open: async () => ({ write: async ({ length }) => void (bytes += length), finish: done, abort: done }),
      renamed: counting,
    });
    const place = await placeFor(this.whole, counting(this.output.name), this.options);
    await place.write(this.file, tensors.map(hollow), this.#metadataOf(steps, tensors));
    return bytes;
  }

  async write(
    steps: readonly Step[],
    rounded: ReadonlyMap<StoredTensor, Rounded> = new Map(),
  ): Promise<ConversionReport> {
    const { file, place, options } = this;
    const advance = advancing(options, 'convert', sum(steps.map(({ stored }) => stored.byteLength)));
    const converter = new Converter(file.name, advance, this.imatrix?.importance);
    const tensors = steps.map((step) =>
      rounded.has(step.stored) ? converter.rounded(step, rounded.get(step.stored)!) : converter.outgoing(step),
    );
    const written = await place.write(file, tensors, this.#metadataOf(steps, tensors));
    const obstacle = obstacleOf(this.whole, file.tensors, options);
    return createReport(file, { ...written, format: place.format, tensors, obstacle }, steps, converter.losses);
  }

  /** A GGUF file says what its tensors have been converted to. */
  #metadataOf(steps: readonly Step[], tensors: readonly OutgoingTensor[]): Metadata {
    const { metadata } = this.file;
    if (this.place.format !== GGUF.name || steps.every(({ kept }) => kept)) return metadata;
    const labelled = withFileType(metadata, tensors, this.options.to);
    return this.imatrix ? withImatrixKeys(labelled, this.imatrix) : labelled;
  }
}
