/** Starts a net from a file's weights. */
import { show } from '../../../core/errors.js';
import type { Source } from '../../../io/bytes/source.js';
import { fileError, quote } from '../../../io/messages.js';
import { advancing, type TaskOptions } from '../../../io/progress.js';
import { openContents, readTensor } from '../../../io/reading.js';
import type { Variables } from '../../../nn/variables.js';
import { sameShape } from '../../../ops/shapes.js';
import { TRAIN } from './options.js';

/** As in Caffe, they go by name, so a layer that is renamed for a new task starts from its filler. */
export async function withWeights(
  fresh: Variables,
  source: Source,
  task: TaskOptions,
  notes: string[],
): Promise<Variables> {
  const file = await openContents(TRAIN, source, { signal: task.signal, onProgress: advancing(task, 'parse') });
  try {
    const given = new Map(file.tensors.map((stored) => [stored.name, stored]));
    const { params, state } = { params: new Map(fresh.params), state: new Map(fresh.state) };
    const names = [...params.keys(), ...state.keys()];
    const missing = names.filter((name) => !given.has(name));
    if (missing.length === names.length)
      throw fileError('TENSOR_NOT_FOUND', file.name, `has none of the net's variables, which are ${show(names)}`);
    if (missing.length > 0) notes.push(`${file.name}: has no ${show(missing)}, which start from their fillers`);
    for (const variables of [params, state]) {
      for (const [name, { shape }] of variables) {
        const stored = given.get(name);
        if (!stored) continue;
        if (!sameShape(stored.shape, shape))
          throw fileError(
            'INVALID_SHAPE',
            file.name,
            `${quote(name)} has shape ${show(stored.shape)}, but the net needs ${show(shape)}; rename the node to start it anew`,
          );
        variables.set(name, (await readTensor(file.name, stored)).to('float32'));
      }
    }
    return { params, state };
  } finally {
    await file.close();
  }
}
