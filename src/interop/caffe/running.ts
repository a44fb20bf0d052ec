/** Runs a list of nodes as an ordinary function of tensors. */
import { DemitensorError } from '../../core/errors.js';
import { quote } from '../../io/messages.js';
import type { Context, TrainingDType } from '../../nn/context.js';
import { recompute } from '../../nn/recompute.js';
import type { Tensor } from '../../tensor/tensor.js';
import { constant, type Filler } from './fields.js';
import { toInner, type NetBatch, type Scope } from './node.js';
import type { NetNode } from './reading.js';

export interface Declaration {
  readonly kind: 'params' | 'state';
  readonly shape: readonly number[];
  readonly filler: Filler;
  readonly rate?: number;
  readonly decay?: number;
}

export interface RunSettings {
  /** In place of every node's own. */
  readonly dtype?: TrainingDType;
  /** For a batch that is made up. */
  readonly batchSize: number;
  readonly classes: number;
  /** Hears of each variable before it is read. */
  declare?(name: string, declaration: Declaration): void;
}

export interface Classification {
  readonly logits: Tensor;
  readonly labels: Tensor;
  readonly isLoss: boolean;
  readonly ignoreLabel?: number;
}

export interface Outcome {
  /** The last value of each top, with channels last. */
  readonly tops: Map<string, Tensor>;
  readonly loss?: Tensor;
  readonly classifications: Classification[];
}

function fromSource({ source, tops }: NetNode, given: NetBatch, scope: Scope, settings: RunSettings): Tensor[] {
  const batch = given.data ? given : (source!.invent?.(settings.batchSize, settings.classes, scope) ?? given);
  const needed = (name: keyof NetBatch): Tensor => {
    if (batch[name]) return batch[name];
    throw new DemitensorError('INVALID_ARGUMENT', `node: the batch has no ${name}`);
  };
  const data = source!.prepare(needed('data'), scope).to(scope.dtype ?? scope.context.dtype);
  return tops.length > 1 ? [data, toInner(needed('label'))] : [data];
}

function blamed<T>({ name, message }: NetNode, run: () => T): T {
  try {
    return run();
  } catch (cause) {
    if (!(cause instanceof DemitensorError)) throw cause;
    // The message starts with the name of a function that the user did not call.
    throw message.error(`${quote(name)}: ${cause.message.replace(/^\w+: /, '')}`, message.line, cause.code);
  }
}

export function runNodes(nodes: readonly NetNode[], context: Context, batch: NetBatch, settings: RunSettings): Outcome {
  const tops = new Map<string, Tensor>();
  const classifications: Classification[] = [];
  let loss: Tensor | undefined;
  const declared = (name: string, declaration: Declaration): string => (settings.declare?.(name, declaration), name);
  function run(node: NetNode): void {
    const scope: Scope = {
      context,
      name: node.name,
      dtype: settings.dtype ?? node.dtype,
      param(part, number, shape, filler) {
        const { shared, rate, decay } = node.params[number] ?? {};
        return declared(shared || `${node.name}.${part}`, { kind: 'params', shape, filler, rate, decay });
      },
      state: (part, shape, filler) => declared(`${node.name}.${part}`, { kind: 'state', shape, filler }),
      sharedState: (name, shape) => declared(name, { kind: 'state', shape, filler: constant(0) }),
      classifies: (logits, labels, use) => classifications.push({ logits, labels, ...use }),
    };
    const results = blamed(node, () => {
      if (!node.run) return fromSource(node, batch, scope, settings);
      const bottoms = node.bottoms.map((name, at) =>
        node.propagates[at] ? tops.get(name)! : tops.get(name)!.stopGradient(),
      );
      const own = node.run(bottoms, scope);
      // Losses and accuracies stay in float32.
      const stated = settings.dtype ? undefined : node.dtype;
      return (Array.isArray(own) ? own : node.tops.map(() => own)).map((result) =>
        stated && result.shape.length > 0 && result.dtype !== stated ? result.to(stated) : result,
      );
    });
    results.forEach((result, at) => {
      tops.set(node.tops[at], result);
      if (node.lossWeights[at] !== 0) loss = result.sum({ dtype: 'float32' }).mulAdd(node.lossWeights[at], loss ?? 0);
    });
  }
  // Norms and activations cost little to work out again. Blocks keep few of their inputs, and few of their values at a time.
  const length = Math.ceil(2 * Math.sqrt(nodes.length));
  const runBlock = recompute((block: readonly NetNode[]) => block.forEach(run), { products: false });
  for (let first = 0; first < nodes.length; first += length) runBlock(nodes.slice(first, first + length));
  return { tops, loss, classifications };
}
