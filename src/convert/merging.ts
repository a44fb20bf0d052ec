/** Shows a model with an adapter added into its weights, which happens as their rows are read. */
import { option } from '../core/audience.js';
import { FLOAT32 } from '../formats/dtypes.js';
import type { Source } from '../io/bytes/source.js';
import type { StoredTensor } from '../io/format.js';
import { fileError } from '../io/messages.js';
import { readTensor } from '../io/reading.js';
import { GGUF } from '../io/registry.js';
import type { Factors } from '../models/adapters/adapter.js';
import { readAdapter } from '../models/adapters/reading.js';
import { describeConfig, describeGguf, type Description } from '../models/architectures/registry.js';
import { ggufNameOf, inverseOf, listWeights, type WeightEntry } from '../models/architectures/weight-list.js';
import { Settings } from '../models/settings.js';
import { match } from '../models/weights.js';
import { counted } from '../reports/text.js';
import type { Tensor } from '../tensor/tensor.js';
import { downloadOptionsOf, type Input, type InputOptions } from './input.js';
import { isClassifier } from './llama/heads.js';
import { fromRows } from './llama/tensors.js';

async function describe(input: Input): Promise<{ description: Description; classifies: boolean }> {
  if (input.format === GGUF.name) {
    const classifies = input.tensors.some(({ name }) => name === 'cls.output.weight');
    return { description: describeGguf(new Settings(input.name, input.metadata), input.tensors), classifies };
  }
  const config = await input.location?.folder?.settings('config.json', true);
  if (!config)
    throw fileError(
      'UNSUPPORTED_MODEL',
      input.name,
      `${option('adapter')} needs a model's folder, its name on the hub, or a GGUF model`,
    );
  const description = describeConfig(config);
  return { description, classifies: isClassifier(config, description) };
}

/** The sum is float32: rounding it to the weight's own dtype would often give the old weight back. */
function merged(
  file: string,
  stored: StoredTensor,
  { isTransposed, rowOrder }: WeightEntry,
  { a, b, scale }: Factors,
): StoredTensor {
  const scaled = (rowOrder ? b.take(inverseOf(rowOrder())) : b).mul(scale);
  const [left, right] = isTransposed ? [a.transpose(), scaled.transpose()] : [scaled, a];
  return fromRows(stored.name, FLOAT32.name, stored.shape, async (start, end) => {
    const bias = (await readTensor(file, stored, { rows: [start, end] })).to('float32');
    return left.slice(start, end).matmul(right).add(bias);
  });
}

function replacement({ name, shape }: StoredTensor, values: Tensor): StoredTensor {
  return fromRows(name, FLOAT32.name, shape, async (start, end) => values.reshape(shape).slice(start, end));
}

export async function withAdapter(input: Input, source: Source, options: InputOptions): Promise<Input> {
  const { description, classifies } = await describe(input);
  const isGguf = input.format === GGUF.name;
  const { factors, replaced } = await readAdapter(source, description, downloadOptionsOf(options), classifies);
  const naming = { ...description.architecture, ...(isGguf && { prefix: '' }) };
  const changed = new Map<StoredTensor, StoredTensor>();
  for (const [entry, stored] of match(input, listWeights(description, isGguf, classifies), naming)) {
    const [own, whole] = [factors.get(ggufNameOf(entry)), replaced.get(ggufNameOf(entry))];
    if (own) changed.set(stored, merged(input.name, stored, entry, own));
    else if (whole)
      changed.set(stored, replacement(stored, entry.rowOrder ? whole.take(inverseOf(entry.rowOrder())) : whole));
  }
  const widened = [...changed.keys()].filter(({ dtype }) => dtype !== FLOAT32.name).length;
  const note = `${counted(widened, 'tensor')} became float32 to take the adapter, before any ${option('to')}; rounding them to what they were loses some of it`;
  return {
    ...input,
    tensors: input.tensors.map((stored) =>
      changed.has(stored) ? { ...changed.get(stored)!, origin: stored } : stored,
    ),
    notes: [...(input.notes ?? []), ...(widened > 0 ? [note] : [])],
  };
}
