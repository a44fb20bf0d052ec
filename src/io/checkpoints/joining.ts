/** Joins another tool's codes to their scales, and marks those that cannot be read as weights. */
import { advise, option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { findFormat, FLOAT32, FLOAT8_E8M0FNU, INT8, UINT8 } from '../../formats/dtypes.js';
import { findScheme } from '../../formats/schemes.js';
import { sameShape } from '../../ops/shapes.js';
import type { ByteSource } from '../bytes/byte-source.js';
import type { Contents, Role, StoredTensor } from '../format.js';
import { quote, tensorError } from '../messages.js';
import type { ReaderOptions } from '../options.js';
import { configBeside, quantizationIn, type Block, type QuantizationConfig } from './config.js';
import {
  holdsCodes,
  INT8_METHODS,
  isCompanion,
  isNarrowFloat,
  MARKER,
  OF_ACTIVATIONS,
  OF_WEIGHTS,
  packedLayoutOf,
  SCALED_LAYOUTS,
  splitName,
} from './layouts.js';
import { sharingOf, spreadOver } from './sharing.js';

interface Checkpoint {
  readonly file: string;
  readonly byName: ReadonlyMap<string, StoredTensor>;
  readonly config: QuantizationConfig;
  readonly blocks: readonly Block[];
  /** Why codes with no scale beside them cannot be taken at face value. */
  readonly evidence?: string;
}

interface Sides {
  readonly scale: StoredTensor;
  readonly zeroPoint?: StoredTensor;
}

const SHARD_NAME = /-\d+-of-\d+\.safetensors(?:$|\?)/i;
const UNKNOWN = 'an unknown';

const leafOf = ({ name }: StoredTensor): string => splitName(name).leaf;

function sidesOf(codes: StoredTensor, { byName }: Checkpoint): Sides[] {
  const { leaf } = splitName(codes.name);
  const prefix = codes.name.slice(0, -leaf.length);
  const find = (pattern = ''): StoredTensor | undefined =>
    byName.get(pattern.replace(/^NAME|^LAYER\./, (part) => (part === 'NAME' ? codes.name : prefix)));
  return SCALED_LAYOUTS.flatMap((layout) => {
    const scale = layout.ofWeightOnly && leaf !== 'weight' ? undefined : find(layout.scale);
    return scale ? [{ scale, zeroPoint: layout.zeroPoint === undefined ? undefined : find(layout.zeroPoint) }] : [];
  });
}

function canApply(codes: StoredTensor, { scale, zeroPoint }: Sides, { config }: Checkpoint): boolean {
  const format = findFormat(scale.dtype);
  const isWide = format?.kind === 'float' && format.bits >= 16;
  if (codes.shape.length === 0 || codes.shape.includes(0) || !findScheme(codes.dtype)) return false;
  if (isNarrowFloat(codes)) return !zeroPoint && (isWide || format === FLOAT8_E8M0FNU || format === UINT8);
  // Tools differ on what bytes under other names hold, and on whether their scales multiply or divide.
  const isPlain = codes.dtype === INT8.name && scale.name === `${codes.name}_scale` && leafOf(codes) === 'weight';
  const pointsFit = !zeroPoint || (zeroPoint.dtype === INT8.name && sameShape(zeroPoint.shape, scale.shape));
  return isPlain && isWide && pointsFit && !config.isPacked && INT8_METHODS.includes(config.method);
}

/** The codes with their scales, or why they cannot be joined. */
function joined(codes: StoredTensor, checkpoint: Checkpoint, markers: readonly StoredTensor[]): StoredTensor | string {
  const [sides, second] = sidesOf(codes, checkpoint);
  if (!sides) return `${checkpoint.evidence ?? 'beside scales'}, but its own scale is not found`;
  const { scale, zeroPoint } = sides;
  if (second || !canApply(codes, sides, checkpoint))
    return `beside ${quote((second?.scale ?? zeroPoint ?? scale).name)}, which cannot be applied`;
  const { blocks } = checkpoint;
  const sharing = sharingOf(codes.shape, scale.shape, blocks);
  if (!sharing) {
    const sizes = blocks.map((block) => block.join('x')).join(' or ');
    const problem = sizes ? `which do not fit blocks of ${sizes}` : 'whose block size is not stated';
    const example = advise({
      program: 'fromBlock: [128, 128]',
      command: '--from-block 128x128',
      page: option('fromBlock'),
    });
    return `${show(codes.shape)} with scales ${quote(scale.name)} ${show(scale.shape)}, ${problem}; give the checkpoint's block size, as in ${example}`;
  }
  const companions = new Map<Role, StoredTensor>([['scales', spreadOver(codes, scale, sharing, FLOAT32)]]);
  if (zeroPoint) companions.set('zeroPoints', spreadOver(codes, zeroPoint, sharing, INT8));
  const members = [codes, scale, ...(zeroPoint ? [zeroPoint] : [])];
  return { ...codes, quantization: { blockSize: sharing.blockSize, companions }, members, markers };
}

/** What stands for each of a layer's tensors that is not left as it is. One that was joined to another has nothing. */
function settleLayer(
  layer: string,
  tensors: readonly StoredTensor[],
  checkpoint: Checkpoint,
  markers: readonly StoredTensor[],
): [StoredTensor, StoredTensor | undefined][] {
  const [codes, companions] = [tensors.filter(holdsCodes), tensors.filter((each) => isCompanion(leafOf(each)))];
  const marked = (parts: readonly StoredTensor[], foreign: string): [StoredTensor, StoredTensor][] =>
    parts.map((each) => [each, { ...each, foreign }]);
  // Names with no layer have nothing to do with each other.
  const whole = layer === '' ? [...codes, ...companions] : tensors;
  const packed = packedLayoutOf(tensors);
  if (packed && !codes.some(isNarrowFloat)) return marked(tensors, `the ${packed}`);
  if (codes.length === 0)
    return marked(
      companions.filter((each) => OF_WEIGHTS.test(leafOf(each))),
      UNKNOWN,
    );
  const needScales = codes.filter(
    (each) => companions.length > 0 || (checkpoint.evidence && (isNarrowFloat(each) || leafOf(each) === 'weight')),
  );
  if (needScales.length === 0) return [];

  const ownMarkers = [...markers, ...tensors.filter((each) => layer !== '' && leafOf(each) === 'comfy_quant')];
  const results = needScales.map((each) => joined(each, checkpoint, ownMarkers));
  const members = new Set(
    results.flatMap((each) => (typeof each === 'string' ? [] : [...each.members!, ...each.markers!])),
  );
  const stranger = companions.find((each) => !members.has(each));
  const failed = results.find((each) => typeof each === 'string');
  if (!stranger && !failed) {
    const replaced = needScales.map((each, at): [StoredTensor, StoredTensor] => [each, results[at] as StoredTensor]);
    return [...Array.from(members, (each): [StoredTensor, undefined] => [each, undefined]), ...replaced];
  }
  // Narrow floats would pass for the weights themselves, so they cannot even be read.
  const refused = needScales.flatMap((each, at): [StoredTensor, StoredTensor][] => {
    if (!isNarrowFloat(each)) return [];
    const own = results[at];
    const problem =
      typeof own === 'string'
        ? own
        : stranger
          ? `beside ${quote(stranger.name)}, which cannot be applied`
          : 'in a layer whose other codes cannot be scaled';
    const remedy = `${option('separateScales', true)} takes codes and scales as they are stored`;
    const refusal = tensorError(
      'UNSUPPORTED_DTYPE',
      checkpoint.file,
      each.name,
      `is ${each.dtype} ${problem}; ${remedy}`,
    );
    return [[each, { ...each, foreign: UNKNOWN, refusal }]];
  });
  return [...marked(whole, UNKNOWN), ...refused];
}

function evidenceOf(file: string, tensors: readonly StoredTensor[], config: QuantizationConfig): string | undefined {
  const scale = tensors.find((each) => OF_WEIGHTS.test(leafOf(each)) || MARKER.test(leafOf(each)));
  if (SHARD_NAME.test(file)) return 'in one shard of a model, which its index opens whole';
  if (scale) return `in a checkpoint with scales, such as ${quote(scale.name)}`;
  return config.isStated ? 'in a checkpoint whose config.json states a quantisation' : undefined;
}

function noteOnForeign(tensors: readonly StoredTensor[]): string[] {
  const codes =
    tensors.find((each) => each.foreign && holdsCodes(each)) ??
    tensors.find(({ foreign }) => foreign?.startsWith('the '));
  return codes
    ? [
        `tensors such as ${quote(codes.name)} are quantised in ${codes.foreign} layout, which is not decoded: they are codes and scales, not weights`,
      ]
    : [];
}

export async function withScalesJoined(
  source: ByteSource,
  contents: Contents,
  options: ReaderOptions,
): Promise<Contents> {
  if (options.separateScales) return contents;
  const plain = contents.tensors.filter(({ quantization }) => !quantization);
  const hasCodes = plain.some((each) => holdsCodes(each) && (isNarrowFloat(each) || leafOf(each) === 'weight'));
  const isPacked = packedLayoutOf(plain) !== undefined;
  const config = hasCodes || isPacked ? await configBeside(source) : quantizationIn({});
  const checkpoint = {
    file: source.name,
    byName: new Map(plain.map((each) => [each.name, each])),
    config,
    blocks: options.fromBlock ? [options.fromBlock] : config.blocks,
    evidence: evidenceOf(source.name, plain, config),
  };
  const layers = new Map<string, StoredTensor[]>();
  for (const each of plain) {
    const { layer } = splitName(each.name);
    if (!layers.has(layer)) layers.set(layer, []);
    layers.get(layer)!.push(each);
  }
  const names = new Set(contents.tensors.map(({ name }) => name));
  const decoded = isPacked
    ? await (await import('./packed/decoding.js')).decodeLayers(layers, names, config)
    : undefined;
  const markers = plain.filter((each) => leafOf(each) === 'scaled_fp8');
  const settled = new Map(
    [...layers].flatMap(([layer, own]) => decoded?.get(layer) ?? settleLayer(layer, own, checkpoint, markers)),
  );
  if (settled.size === 0) return contents;
  const tensors = contents.tensors.flatMap((each) => {
    if (settled.has(each)) return settled.get(each) ?? [];
    if (OF_ACTIVATIONS.test(leafOf(each))) return { ...each, foreign: UNKNOWN, isIdle: true };
    return MARKER.test(leafOf(each)) ? { ...each, foreign: UNKNOWN } : each;
  });
  return { ...contents, tensors, notes: [...(contents.notes ?? []), ...noteOnForeign(tensors)] };
}
