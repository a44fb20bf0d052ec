/** Tensors that wait in a temporary file, so that memory does not grow with a model's depth. */
import { Spool } from '../../io/bytes/spool.js';
import { windowsOf } from '../../io/bytes/windows.js';
import { spanOfContiguous, type View } from '../../kernels/view.js';
import { zeros } from '../../tensor/creation.js';
import { partsIn, sidesOf, tensorsOf, withTensors } from '../../tensor/parts.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import { flatten } from '../../tensor/trees.js';

/** Gives a new copy of what was put away. */
export type Shelved<T> = () => Promise<T>;

function* bytesOf(tree: unknown): Generator<Uint8Array> {
  for (const value of flatten('convert', tree).values)
    for (const [window] of windowsOf(spanOfContiguous(value as View))) yield window;
}

/** All tensors are contiguous. */
export class Shelf {
  readonly #spool = new Spool('calibration');

  /** Gives where it has put the tensors of a tree. */
  async put(tree: unknown): Promise<number> {
    const position = this.#spool.byteLength;
    for (const bytes of bytesOf(tree)) await this.#spool.append(bytes);
    return position;
  }

  /** Puts them in the place of others. */
  async replace(tree: unknown, position: number): Promise<void> {
    for (const bytes of bytesOf(tree)) await this.#spool.overwrite(bytes, (position += bytes.length) - bytes.length);
  }

  /** Reads into tensors of the same shapes. */
  async fill(tree: unknown, position: number): Promise<void> {
    for (const bytes of bytesOf(tree)) await this.#spool.readInto(bytes, (position += bytes.length) - bytes.length);
  }

  async keep<T extends Tensor | QuantizedTensor>(kept: T): Promise<Shelved<T>> {
    const parts = partsIn(kept);
    const tensors = (parts ? tensorsOf(parts) : [kept as Tensor]).map((each) => each.contiguous());
    // What is remembered must not hold on to the tensors.
    const bare = parts && {
      ...parts,
      ...Object.fromEntries(['bytes', ...sidesOf(parts)].map((name) => [name, zeros([0])])),
    };
    const specs = tensors.map(({ shape, dtype }) => ({ shape, dtype }));
    return this.#reader(specs, await this.put(tensors), bare) as Shelved<T>;
  }

  close(): Promise<void> {
    return this.#spool.close();
  }

  #reader(
    specs: readonly Pick<Tensor, 'shape' | 'dtype'>[],
    position: number,
    parts: ReturnType<typeof partsIn>,
  ): Shelved<Tensor | QuantizedTensor> {
    return async () => {
      const tensors = specs.map(({ shape, dtype }) => zeros(shape, { dtype }));
      await this.fill(tensors, position);
      return parts ? withTensors(parts, tensors) : tensors[0];
    };
  }
}

export async function withShelf<T>(use: (shelf: Shelf) => Promise<T>): Promise<T> {
  const shelf = new Shelf();
  try {
    return await use(shelf);
  } finally {
    await shelf.close();
  }
}
