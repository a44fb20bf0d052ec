/** A user's module. It writes and reads the formats whose code, and whose dependencies, load on first use. */
import { tensor } from 'demitensor';
import { load, save } from 'demitensor/io';

const VALUES = [
  [1, 2.5],
  [-3, 4],
];

/** The formats that did not give the values back. */
export async function brokenFormats() {
  const broken = [];
  for (const format of ['safetensors', 'gguf', 'npy', 'npz', 'csv', 'jsonl', 'cereal-xml', 'parquet', 'arrow']) {
    const chunks = [];
    await save(new WritableStream({ write: (chunk) => void chunks.push(chunk) }), { x: tensor(VALUES) }, { format });
    const [read] = (await load(new Blob(chunks), { format })).tensors.values();
    if (String(read.toArray()) !== String(VALUES)) broken.push(format);
  }
  return broken;
}
