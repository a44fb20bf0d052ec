/** A model's folder as a destination: its weights, its config.json and the files that go with them. */
import { option } from '../../core/audience.js';
import { FLOAT32, UINT8 } from '../../formats/dtypes.js';
import type { ByteSource } from '../../io/bytes/byte-source.js';
import type { Output } from '../../io/bytes/sink.js';
import { CONFIG_NAME, hasTransforms, quantizationIn } from '../../io/checkpoints/config.js';
import { ChunkReader } from '../../io/chunks.js';
import type { Layout, OutgoingTensor, StoredTensor, Writable } from '../../io/format.js';
import { fileError, quote } from '../../io/messages.js';
import type { Metadata } from '../../io/metadata.js';
import type { WriterOptions } from '../../io/options.js';
import { SAFETENSORS } from '../../io/registry.js';
import { writeFile, writeLayouts, type Written } from '../../io/writing.js';
import type { Folder } from '../../models/files/folder.js';
import type { Settings } from '../../models/settings.js';
import type { Step } from '../../reports/planning/plan.js';
import { targetOf } from '../../reports/planning/target.js';
import { counted } from '../../reports/text.js';
import type { Input } from '../input.js';
import { hasBudget, type ConversionOptions } from '../options.js';
import { rewrittenConfig } from './config.js';
import { TOKENIZER_FILES, withSideFiles } from './files.js';
import { isMatrix, layerOf, layersOf, type Layers } from './layers.js';
import { Packer, quantizationConfig, type Packed } from './packing.js';
import { occupantsOf, writeFolder, type Site } from './staging.js';
import { adaptSteps, blockOf, checkTarget, isWide } from './targets.js';

const WEIGHTS_NAME = 'model.safetensors';
/** The hub's own default. */
const SHARD_BYTES = 5e9;

/** Checks all that can be checked before the input is read. */
export async function checkFolder(folder: string, options: ConversionOptions): Promise<void> {
  const refuse = (problem: string): Error => fileError('INVALID_ARGUMENT', folder, `is a folder, ${problem}`);
  if ((options.outFormat ?? SAFETENSORS.name) !== SAFETENSORS.name)
    throw refuse(`which is written as safetensors; name a file for ${options.outFormat}`);
  if (options.tensor !== undefined) throw refuse(`which holds a whole model; name a file for ${option('tensor')}`);
  if (hasBudget(options))
    throw refuse("which cannot hold the types of ggml's that a budget is shared among; write GGUF");
  for (const to of [options.to ?? [], Object.values(options.type ?? {})].flat())
    checkTarget(folder, targetOf({ ...options, to })!);
}

function copyOf(source: ByteSource): Layout {
  const { name, byteLength, readInto } = source;
  return [new ChunkReader().copyOf({ name, dtype: UINT8.name, shape: [byteLength], byteLength, readInto })];
}

function siteWith(site: Site, files: ReadonlyMap<string, ByteSource>): Site {
  const inputs = [...site.inputs, ...Array.from(files.values(), ({ name }) => name)];
  return { ...site, inputs, names: [...files.keys()] };
}

/** Whether it is another tool's codes or scales, which the old config.json describes. */
const isForeign = ({ members, foreign, isIdle }: StoredTensor): boolean =>
  members !== undefined || (foreign !== undefined && !isIdle);

export class FolderPlace {
  readonly format = SAFETENSORS.name;
  readonly #layers: Layers;
  /** How many rows share their scales, which a quantised tensor does not record. */
  readonly #heights = new Map<string, number | undefined>();

  private constructor(
    private readonly site: Site,
    private readonly source: { folder: Folder; config: Settings; text: string },
    private readonly options: ConversionOptions,
    private readonly writerOptions: WriterOptions,
  ) {
    this.#layers = layersOf(source.config);
  }

  static async open(
    input: Input,
    { name }: Output,
    options: ConversionOptions,
    own: WriterOptions,
  ): Promise<FolderPlace> {
    await checkFolder(name, options);
    const { folder, path } = input.location ?? {};
    if (!folder || input.format !== SAFETENSORS.name) {
      const need =
        'which needs a model in safetensors with its config.json, given by its folder or its name on the hub';
      throw fileError(
        'INVALID_ARGUMENT',
        name,
        `is a folder, ${need}; or name the file to write, such as ${WEIGHTS_NAME} in it`,
      );
    }
    const site = {
      folder: name,
      force: options.force,
      inputs: [path ?? [], input.name, input.shards].flat(),
      names: [],
    };
    const config = await folder.settings(CONFIG_NAME, true);
    // Writing would find this out too, but only after a calibration.
    await withSideFiles(folder, (files) => occupantsOf(siteWith(site, files)));
    return new FolderPlace(site, { folder, config, text: (await folder.text(CONFIG_NAME))! }, options, own);
  }

  adapt(given: readonly Step[]): Step[] {
    const steps = adaptSteps(this.site.folder, given, this.#layers, this.options);
    for (const { stored, target } of steps) if (target?.scheme) this.#heights.set(stored.name, blockOf(target)?.[0]);
    const stays = steps.find(({ kept, stored }) => kept && isForeign(stored))?.stored;
    const changes = steps.some(
      ({ kept, stored, target }, at) => target?.scheme ?? (isForeign(given[at].stored) && !(kept && isForeign(stored))),
    );
    const refuse = (problem: string): Error =>
      fileError('UNSUPPORTED_DTYPE', this.site.folder, `${problem}; write a .safetensors file`);
    if (stays && changes) {
      const why = stays.foreign ? 'is not decoded' : 'is kept';
      throw refuse(
        `no config.json describes both the new weights and ${quote(stays.name)}, which ${why} in another tool's layout`,
      );
    }
    if (changes && hasTransforms(quantizationIn(this.source.config.values).settings))
      throw refuse("the model's inputs are turned as its quantization_config says, which would be lost");
    return steps;
  }

  async write(file: Input, given: readonly OutgoingTensor[], metadata: Metadata): Promise<Written> {
    const { site, source, options } = this;
    const { signal, to, splitSize = SHARD_BYTES } = options;
    const packer = new Packer(site.folder);
    const isOurs = (tensor: OutgoingTensor): boolean => tensor.quantization !== undefined && !tensor.members;
    const packed = new Map(given.filter(isOurs).map((each) => [each, packer.pack(each, this.#heights.get(each.name))]));
    const isDecoded = file.tensors.some(({ members }) => members) && !given.some(({ members }) => members);
    const left = given.filter((each) => isMatrix(each) && !packed.has(each)).map(({ name }) => layerOf(name));
    const quantization =
      packed.size > 0
        ? quantizationConfig([...packed.values()], left, this.#layers.namesOf)
        : isDecoded
          ? null
          : undefined;
    const idle = new Set(quantization === undefined ? [] : this.#idleIn(file));
    const tensors = given.flatMap((each) => (idle.has(each.name) ? [] : (packed.get(each)?.tensors ?? each)));
    // transformers rounds the weights to the config's dtype, which would undo much of an adapter.
    const dtype = to ?? (options.adapter === undefined ? undefined : FLOAT32.name);
    const config = rewrittenConfig(source.text, { dtype: dtype && isWide(dtype) ? dtype : undefined, quantization });
    // transformers has refused a file that does not say whose it is.
    const format = quantization === undefined ? (metadata.format ?? 'pt') : 'pt';

    return withSideFiles(source.folder, (files) => {
      return writeFolder(siteWith(site, files), signal, async (outputAt) => {
        const written = await writeFile(outputAt(WEIGHTS_NAME), tensors, {
          format: SAFETENSORS as Writable,
          options: this.writerOptions,
          metadata: { ...metadata, format },
          ids: options.dropIds ? undefined : file.ids,
          splitSize,
          signal,
        });
        let { byteLength } = written;
        for (const [name, each] of files) byteLength += await writeLayouts([[outputAt(name), copyOf(each)]], signal);
        byteLength += await writeLayouts([[outputAt(CONFIG_NAME), [new TextEncoder().encode(config)]]], signal);
        const notes = [...written.notes, ...this.#notesOn([...packed.values()], idle, files)];
        return { ...written, byteLength, whole: site.folder, notes };
      });
    });
  }

  /** What belonged to the old quantisation, and a loader would not expect. A bias of zeros may be the model's own. */
  #idleIn({ tensors }: Input): string[] {
    return tensors.flatMap(({ name, isIdle, foreign }) =>
      isIdle && (foreign ?? this.#layers.lacks(name)) ? name : [],
    );
  }

  #notesOn(packed: readonly Packed[], idle: ReadonlySet<string>, files: ReadonlyMap<string, unknown>): string[] {
    const ragged = packed.filter(({ hasShortTiles }) => hasShortTiles).length;
    return [
      idle.size > 0 &&
        `${counted(idle.size, 'tensor')} of the old quantisation left out, such as ${quote([...idle][0])}`,
      packed.length > 0 &&
        !this.#layers.isKnown &&
        'the Linear layers were told by their names, since the architecture is not known',
      ragged > 0 &&
        `${counted(ragged, 'tensor')} with rows that end inside a tile, which transformers loads and vLLM may not`,
      this.source.config.get('auto_map') !== undefined &&
        "config.json names Python code of the model's own, which was not copied",
      !TOKENIZER_FILES.some((name) => files.has(name)) &&
        'the input has no tokenizer that is known, so none was copied',
    ].filter((note) => note !== false);
  }
}
