/** Adapters as llama.cpp's `--lora` takes them. */
import type { Metadata } from '../../io/metadata.js';
import type { OpenContents } from '../../io/reading.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Description } from '../architectures/registry.js';
import { inverseOf } from '../architectures/weight-list.js';
import { Settings } from '../settings.js';
import { adaptableIn, checkNoneLeft, takeFactors, type Adapter, type Factors } from './adapter.js';

const ALPHA = 'adapter.lora.alpha';

export async function readGgufAdapter(file: OpenContents, description: Description): Promise<Adapter> {
  const keys = new Settings(file.name, file.metadata);
  if (keys.text('general.type', 'model') !== 'adapter')
    throw keys.unsupported('general.type', 'an adapter has "adapter" there');
  keys.choice('adapter.type', ['lora']);
  keys.choice('general.architecture', [description.architecture.gguf]);
  if (keys.has('adapter.alora.invocation_tokens'))
    throw keys.unsupported('adapter.alora.invocation_tokens', 'only plain LoRA');
  const tensors = new Map(file.tensors.map((stored) => [stored.name, stored]));
  const factors = new Map<string, Factors>();
  for (const { stored, shape, rowOrder } of adaptableIn(description, true)) {
    const own = await takeFactors(file.name, tensors, [`${stored}.lora_a`, `${stored}.lora_b`], shape);
    if (!own) continue;
    // To llama.cpp, an alpha of 0 is no scale.
    const scale = keys.get(ALPHA) ? keys.positive(ALPHA) / own.a.shape[0] : 1;
    factors.set(stored, { a: own.a, b: rowOrder ? own.b.take(rowOrder()) : own.b, scale });
  }
  checkNoneLeft(file.name, tensors.values());
  return { factors, replaced: new Map() };
}

/** The file has one alpha, so a matrix with another has the difference in its `b`. */
export function asGgufAdapter(
  { factors }: Pick<Adapter, 'factors'>,
  description: Description,
): { metadata: Metadata; tensors: Map<string, Tensor> } {
  const alphaOf = ({ a, scale }: Factors): number => scale * a.shape[0];
  const [alpha] = Array.from(factors.values(), alphaOf);
  const tensors = new Map<string, Tensor>();
  for (const { stored, rowOrder } of adaptableIn(description, true)) {
    const own = factors.get(stored);
    if (!own) continue;
    const b = own.b.mul(alphaOf(own) / alpha);
    tensors.set(`${stored}.lora_a`, own.a).set(`${stored}.lora_b`, rowOrder ? b.take(inverseOf(rowOrder())) : b);
  }
  const metadata = {
    'general.architecture': description.architecture.gguf!,
    'general.type': 'adapter',
    'adapter.type': 'lora',
    [ALPHA]: alpha,
  };
  return { metadata, tensors };
}
