import { checkChoice, checkInteger, invalidArgument, readOptions } from '../../core/arguments.js';
import { show, type DemitensorError } from '../../core/errors.js';
import { quote } from '../../io/messages.js';
import { Context, readContext, TRAINING_DTYPES, type TrainingDType } from '../../nn/context.js';
import { seedFrom } from '../../nn/seeds.js';
import type { Multipliers } from '../../nn/trainer-options.js';
import { mapNamed, type Variables } from '../../nn/variables.js';
import { invalidShape, readShape, sameShape } from '../../ops/shapes.js';
import { trace } from '../../runtime/trace.js';
import { zeros } from '../../tensor/creation.js';
import { valueOf, type Tensor } from '../../tensor/tensor.js';
import { MEAN_SAMPLE } from './data-nodes.js';
import { accuracyOf } from './loss-nodes.js';
import { Message } from './message.js';
import { toOuter, type NetBatch } from './node.js';
import { netIn, PHASES, readNodes, type NetNode, type Phase } from './reading.js';
import { runNodes, type Declaration, type Outcome, type RunSettings } from './running.js';

/** The options of `parseNet`. */
export interface NetOptions {
  /** What messages call the file. */
  file?: string;
  /** The shape of one row of a batch's `data`. Caffe's `Data` layers need it, and it replaces what other nodes state. */
  sampleShape?: readonly number[];
  /** The same for `label`. By default it is one number. */
  labelShape?: readonly number[];
  /** In place of the training phase's own, and of the test phase's if one data node serves both. */
  batchSize?: number;
  /** In place of every node's `data_type`. Otherwise a node without one takes the context's dtype. */
  dtype?: TrainingDType;
}

/** A network, as functions that `compile`, `valueAndGrad` and a `Trainer` take. A context's `training` picks the phase. */
export interface Net {
  /** The file's `name`, or an empty string. */
  readonly name: string;
  /** What the file has that was ignored, with its lines. */
  readonly warnings: readonly string[];
  /** The rows that each phase takes. */
  readonly batchSize: Readonly<Record<'train' | 'test', number>>;
  /** Where the data node states it. */
  readonly samplesPerEpoch?: number;
  /** The shape of each top, with the channels on axis 1. */
  readonly shapes: Readonly<Record<'train' | 'test', ReadonlyMap<string, readonly number[]>>>;
  /** New variables, from the fillers. A net with a `mean_file` takes the mean of `data` in its place. */
  init(options: { seed: number; data?: Tensor }): Variables;
  /** A parameter's `lr_mult` and `decay_mult`. */
  multipliers(name: string): Multipliers;
  /** Every top. */
  apply(batch: NetBatch, context: Context): Map<string, Tensor>;
  /** The sum of the losses, by their weights. */
  loss(batch: NetBatch, context: Context): Tensor;
  /** The loss, if the phase has one; the share of labels that get the top score; and each top that is one number. */
  evaluate(batch: NetBatch, context: Context): { loss?: Tensor; accuracy?: Tensor; outputs: Map<string, Tensor> };
}

/** What a solver and the command need to know of a net, and users do not. */
export interface NetDetails {
  /** The text of the solver that it is a part of. */
  readonly holder?: string;
  /** Whether `init` has a use for the data. */
  readonly subtractsMean: boolean;
  /** What labels may be, if it classifies. */
  readonly classes?: number;
  /** A label that every node passes over. */
  readonly ignoredLabel?: number;
  /** The dtypes that its nodes ask for, with `undefined` where one takes the context's. */
  readonly dtypes: readonly (TrainingDType | undefined)[];
  /** Whether a parameter is a product's weight, and not a bias or a norm's. */
  isWeight(name: string): boolean;
}

const OPERATION = 'parseNet';
const details = new WeakMap<Net, NetDetails>();

export function detailsOf(operation: string, net: Net): NetDetails {
  const found = details.get(net);
  if (!found) throw invalidArgument(operation, 'the net', 'what parseNet gives', net);
  return found;
}

const standIn = (shape: readonly number[]): Tensor => zeros([]).broadcastTo(shape);

/** Has whatever variables have been declared so far. */
class Declarations extends Context {
  constructor(
    private readonly declared: ReadonlyMap<string, Declaration>,
    training: boolean,
  ) {
    super({ params: {}, training, seed: 0 });
  }

  override param(name: string): Tensor {
    return standIn(this.declared.get(name)!.shape);
  }

  override state(name: string): Tensor {
    return this.param(name);
  }
}

/** Traces the nodes, which gives shapes and variables and computes nothing. */
function rehearse(
  nodes: readonly NetNode[],
  phase: Phase,
  batch: NetBatch,
  settings: RunSettings,
  declared: Map<string, Declaration>,
): Outcome {
  const declare = (name: string, declaration: Declaration): void => {
    const { shape } = declared.get(name) ?? declared.set(name, declaration).get(name)!;
    if (!sameShape(shape, declaration.shape))
      throw invalidShape(
        'node',
        `it needs ${quote(name)} to have shape ${show(declaration.shape)}, but that has ${show(shape)} elsewhere`,
      );
  };
  let outcome!: Outcome;
  trace([], () => {
    outcome = runNodes(nodes, new Declarations(declared, phase === 'train'), batch, { ...settings, declare });
    return [];
  });
  return outcome;
}

function withoutLoss(phase: Phase, nodes: Record<Phase, NetNode[]>): DemitensorError {
  const { message } = nodes[phase].at(-1)!;
  return message.error(
    `the ${phase} phase has no loss, such as SoftmaxWithLoss, so the net can be run but not trained`,
  );
}

/** What a net's file says of its data, which is needed before the data is read. */
export interface DataDescription {
  readonly sampleShape?: readonly number[];
  readonly invents: boolean;
  readonly hasLabel: boolean;
  readonly takesImages: boolean;
  /** Whether its means or scales are those of values from 0 to 255. */
  readonly takesBytes: boolean;
}

/** Throws if the net cannot be trained. */
export function describeData(text: string, file: string): DataDescription {
  const nodes = readNodes(netIn(Message.parse(OPERATION, text, file)));
  if (nodes.train.every(({ lossWeights }) => lossWeights.every((weight) => weight === 0)))
    throw withoutLoss('train', nodes);
  const [{ source, tops }] = nodes.train;
  return {
    sampleShape: source!.sampleShape,
    invents: source!.invent !== undefined,
    hasLabel: tops.length > 1,
    takesImages: nodes.train.find(({ kind }) => kind?.slides ?? kind?.multiplies)?.kind?.slides ?? false,
    takesBytes: source!.takesBytes,
  };
}

/**
 * Reads a network in Caffe's or GxM's prototxt, or the one that a solver holds.
 * @example
 * ```ts
 * const net = parseNet(`
 *   layer { name: "in" type: "Input" top: "data" input_param { shape { dim: 1 dim: 2 } } }
 *   layer { name: "relu" type: "ReLU" bottom: "data" top: "positive" }`);
 * const tops = net.apply({ data: tensor([[-1, 2]]) }, new Context(net.init({ seed: 1 })));
 * tops.get('positive')?.toArray(); // => [[0, 2]]
 * ```
 */
export function parseNet(text: string, options?: NetOptions): Net {
  const asked = readOptions(OPERATION, options, ['file', 'sampleShape', 'labelShape', 'batchSize', 'dtype']);
  const dtype = asked.dtype === undefined ? undefined : checkChoice(OPERATION, 'dtype', asked.dtype, TRAINING_DTYPES);
  const [sampleShape, labelShape] = [asked.sampleShape, asked.labelShape].map(
    (shape) => shape && readShape(OPERATION, shape),
  );
  const whole = Message.parse(OPERATION, text, asked.file ?? 'the net');
  const message = netIn(whole);
  const nodes = readNodes(message);
  const declared = new Map<string, Declaration>();

  const [train, test] = PHASES.map((phase) => {
    const { source, message: own } = nodes[phase][0];
    const batchSize =
      nodes[phase][0] === nodes.train[0] && asked.batchSize !== undefined
        ? checkInteger(OPERATION, 'batchSize', asked.batchSize, 1)
        : source!.batchSize;
    const sample = sampleShape ?? source!.sampleShape;
    if (!sample)
      throw own.error(
        'the data node does not say what shape a sample has; give sampleShape',
        own.line,
        'INVALID_ARGUMENT',
      );
    const invents = source!.invent && !sampleShape;
    const batch = invents
      ? {}
      : { data: standIn([batchSize, ...sample]), label: standIn([batchSize, ...(labelShape ?? [])]) };
    const { tops, classifications } = rehearse(nodes[phase], phase, batch, { dtype, batchSize, classes: 1 }, declared);
    const classes = classifications.reduce((fewest, { logits }) => Math.min(fewest, logits.shape.at(-1)!), 2 ** 24);
    const shapes = mapNamed(tops, ({ shape }) =>
      shape.length === 4 ? [0, 3, 1, 2].map((axis) => shape[axis]) : shape,
    );
    return { dtype, batchSize, classes, shapes, ignored: classifications.map(({ ignoreLabel }) => ignoreLabel) };
  });

  const run = (operation: string, given: NetBatch, context: Context): Outcome => {
    readContext(operation, context);
    const batch = readOptions(operation, given, ['data', 'label']);
    for (const [name, value] of Object.entries(batch)) if (value !== undefined) valueOf(operation, name, value);
    return context.training ? runNodes(nodes.train, context, batch, train) : runNodes(nodes.test, context, batch, test);
  };
  const ignored = new Set([...train.ignored, ...test.ignored]);
  const net: Net = {
    name: message.text('name', ''),
    warnings: message.warnings(),
    batchSize: { train: train.batchSize, test: test.batchSize },
    samplesPerEpoch: nodes.train[0].source!.samplesPerEpoch,
    shapes: { train: train.shapes, test: test.shapes },
    init(initOptions) {
      const { data, seed: given } = readOptions('init', initOptions, ['seed', 'data']);
      const seed = checkInteger('init', 'seed', given, 0);
      const variables: Variables = { params: new Map(), state: new Map() };
      for (const [name, { kind, shape, filler }] of declared) {
        const own = filler(shape, () => ({ seed: seedFrom(seed, name) })).to('float32');
        variables[kind].set(
          name,
          name === MEAN_SAMPLE && data ? own.fill(data.mean({ axis: 0, dtype: 'float32' })) : own,
        );
      }
      return variables;
    },
    multipliers: (name) => ({ rate: declared.get(name)?.rate, weightDecay: declared.get(name)?.decay }),
    apply: (batch, context) => mapNamed(run('apply', batch, context).tops, toOuter),
    loss(batch, context) {
      const { loss } = run('loss', batch, context);
      if (!loss) throw withoutLoss(context.training ? 'train' : 'test', nodes);
      return loss;
    },
    evaluate(batch, context) {
      const outcome = run('evaluate', batch, context);
      const judged = outcome.classifications.findLast(({ isLoss }) => !isLoss) ?? outcome.classifications.at(-1);
      return {
        loss: outcome.loss,
        accuracy: judged && accuracyOf(judged.logits, judged.labels, 1, judged.ignoreLabel),
        outputs: new Map([...outcome.tops].filter(([, { shape }]) => shape.length === 0)),
      };
    },
  };
  details.set(net, {
    holder: message === whole ? undefined : text,
    subtractsMean: declared.has(MEAN_SAMPLE),
    classes: ignored.size > 0 ? Math.min(train.classes, test.classes) : undefined,
    ignoredLabel: ignored.size === 1 ? [...ignored][0] : undefined,
    dtypes: dtype
      ? [dtype]
      : nodes.train.filter((node) => node.dtype ?? node.source ?? node.kind?.multiplies).map((node) => node.dtype),
    isWeight: (name) => (declared.get(name)?.shape.length ?? 0) > 1,
  });
  return net;
}
