/** From a net's file to a list of nodes for each phase, wired and checked but not yet run. */
import { times } from '../../core/numbers.js';
import { quote } from '../../io/messages.js';
import type { TrainingDType } from '../../nn/context.js';
import { DATA_NODES, declaredInput, type DataNode } from './data-nodes.js';
import { readDtype } from './fields.js';
import { LOSS_NODES } from './loss-nodes.js';
import type { Message } from './message.js';
import type { Dialect, NodeKind } from './node.js';
import { PLAIN_NODES } from './plain-nodes.js';
import { WEIGHTED_NODES } from './weighted-nodes.js';

export const PHASES = ['train', 'test'] as const;
export type Phase = (typeof PHASES)[number];

interface ParamBlock {
  /** Nodes that give the same one share the parameter. */
  readonly shared: string;
  readonly rate: number;
  readonly decay: number;
}

export interface NetNode {
  readonly name: string;
  readonly message: Message;
  readonly bottoms: readonly string[];
  readonly tops: readonly string[];
  /** For each bottom, whether a gradient goes back to it. */
  readonly propagates: readonly boolean[];
  readonly lossWeights: readonly number[];
  readonly params: readonly ParamBlock[];
  readonly dtype?: TrainingDType;
  /** It has this, or else the two below. */
  readonly source?: DataNode;
  readonly kind?: NodeKind;
  readonly run?: ReturnType<NodeKind['read']>;
}

const COMPUTE_NODES: Record<string, NodeKind> = { ...WEIGHTED_NODES, ...PLAIN_NODES, ...LOSS_NODES };
const TYPES = [...Object.keys(COMPUTE_NODES), ...Object.keys(DATA_NODES)].sort();
const MOST_NODES = 10_000;

function phaseIn(block: Message, field: string): Phase | undefined {
  if (!block.has(field)) return undefined;
  return block.choice(field, ['TRAIN', 'VAL', 'TEST']) === 'TRAIN' ? 'train' : 'test';
}

/** The phases that a rule matches. As in Caffe by default, a net is at level 0 and in no stage. */
function matchedBy(rule: Message): Phase[] {
  const named = phaseIn(rule, 'phase') ?? phaseIn(rule, 'mode');
  const [stages] = ['stage', 'not_stage'].map((field) => rule.texts(field));
  const [lowest, highest] = ['min_level', 'max_level'].map((field) => rule.number(field, 0));
  return stages.length > 0 || lowest > 0 || highest < 0 ? [] : PHASES.filter((phase) => (named ?? phase) === phase);
}

/** GxM validates on its training graph, so its `mode: TRAIN` holds a node to no phase by itself. */
function phasesOf(node: Message): Phase[] {
  const [included, excluded] = ['include', 'exclude'].map((rule) => node.blocks(rule).flatMap(matchedBy));
  const testOnly = phaseIn(node, 'mode') === 'test';
  return PHASES.filter(
    (phase) =>
      (!node.has('include') || included.includes(phase)) &&
      !excluded.includes(phase) &&
      !(testOnly && phase === 'train'),
  );
}

function checkCount(node: Message, field: string, count: number, [fewest, most]: readonly number[]): void {
  if (count >= fewest && count <= most) return;
  const accepted = fewest === most ? `${fewest}` : most === Infinity ? `at least ${fewest}` : `${fewest} or ${most}`;
  throw node.error(`a ${node.text('type')} node takes ${accepted} of ${field}, not ${count}`);
}

function readParams(node: Message, isOlder: boolean): ParamBlock[] {
  if (!isOlder)
    return node.blocks('param').map((param) => ({
      shared: param.text('name', ''),
      rate: param.number('lr_mult', 1, 0),
      decay: param.number('decay_mult', 1, 0),
    }));
  const [names, rates, decays] = [node.texts('param'), node.numbers('blobs_lr', 0), node.numbers('weight_decay', 0)];
  return times(Math.max(names.length, rates.length, decays.length), (at) => ({
    shared: names[at] ?? '',
    rate: rates[at] ?? 1,
    decay: decays[at] ?? 1,
  }));
}

/** Caffe's older `layers` have types such as INNER_PRODUCT, and lists in place of `param` blocks. */
function readNode(message: Message, dialect: Dialect, isOlder: boolean): NetNode {
  if (isOlder && message.has('layer'))
    throw message.error("this is Caffe's oldest form; upgrade_net_proto_text turns its layers into the current one");
  const typed = message.text('type');
  const spelt = isOlder ? typed.replace(/^softmax_loss$/i, 'SoftmaxWithLoss').replaceAll('_', '') : typed;
  const type = TYPES.find((each) => each.toLowerCase() === spelt.toLowerCase());
  if (!type)
    throw message.error(`unknown node type ${quote(typed)}; use one of ${TYPES.join(', ')}`, message.lineOf('type'));
  const [bottoms, named] = [message.texts('bottom'), message.texts('top')];
  const name = message.text('name', bottoms.includes(named[0]) ? `${named[0]}/${type}` : named[0]);
  const kind = COMPUTE_NODES[type] as NodeKind | undefined;
  const tops = named.length === 0 && kind?.isLoss ? [name] : named;
  checkCount(message, 'bottom', bottoms.length, kind ? (kind.bottoms ?? [1, 1]) : [0, 0]);
  checkCount(message, 'top', tops.length, [1, !kind ? 2 : kind.hasManyTops ? Infinity : 1]);
  const [flags, weights] = [message.flags('propagate_down'), message.numbers('loss_weight')];
  if (flags.length > 1 && flags.length !== bottoms.length)
    throw message.error('give propagate_down once, or once for each bottom', message.lineOf('propagate_down'));
  if (weights.length > 0) checkCount(message, 'loss_weight', weights.length, [tops.length, tops.length]);
  const block = kind && message.block(kind.block);
  const source = kind ? undefined : DATA_NODES[type](message);
  return {
    name,
    message,
    bottoms,
    tops,
    propagates: bottoms.map((_, at) => flags[at] ?? flags[0] ?? true),
    lossWeights: tops.map((_, at) => weights[at] ?? Number(kind?.isLoss ?? false)),
    params: readParams(message, isOlder),
    dtype: block && type !== 'Split' ? readDtype(block) : source?.dtype,
    source,
    kind,
    run: kind?.read(block!, dialect, message),
  };
}

/** Older nets declare their input outside any layer. */
function readOuterInput(net: Message): NetNode[] {
  if (!net.has('input')) return [];
  const name = net.text('input');
  const shape = net.has('input_shape') ? net.block('input_shape').integers('dim', 1) : net.integers('input_dim', 1);
  return [
    {
      name,
      message: net,
      bottoms: [],
      tops: [name],
      propagates: [],
      lossWeights: [0],
      params: [],
      source: declaredInput(shape, net),
    },
  ];
}

function checkWiring(nodes: readonly NetNode[], phase: Phase): void {
  const [names, made] = [new Set<string>(), new Set<string>()];
  for (const { name, message, bottoms, tops, kind } of nodes) {
    // Variables and noise go by a node's name, and a loss has neither.
    if (!kind?.isLoss) {
      if (names.has(name)) throw message.error(`a second node is named ${quote(name)}`, message.lineOf('name'));
      names.add(name);
    }
    const dangling = bottoms.findIndex((bottom) => !made.has(bottom));
    if (dangling >= 0) {
      const problem = `${quote(name)} reads ${quote(bottoms[dangling])}, which no earlier node of the ${phase} phase has as a top`;
      throw message.error(problem, message.lineOf('bottom', dangling));
    }
    tops.forEach((top, at) => {
      if (made.has(top) && !bottoms.includes(top))
        throw message.error(
          `${quote(top)} is the top of an earlier node too; only a node that reads it may write it again`,
          message.lineOf('top', at),
        );
      made.add(top);
    });
  }
}

const HELD_NETS = ['net_param', 'train_net_param'];
/** The field of a solver that holds its net. */
export const heldIn = (solver: Message): string | undefined => HELD_NETS.find((field) => solver.has(field));

export function netIn(file: Message): Message {
  const field = heldIn(file);
  return field ? file.block(field) : file;
}

export function readNodes(net: Message): Record<Phase, NetNode[]> {
  const [field = 'layer', other] = ['layer', 'layers', 'node'].filter((each) => net.has(each));
  if (other)
    throw net.error(
      `the net mixes Caffe's ${field} with ${other === 'node' ? "GxM's" : 'the older'} ${other}`,
      net.lineOf(other),
    );
  const [dialect, blocks] = [field === 'node' ? ('gxm' as const) : ('caffe' as const), net.blocks(field)];
  if (blocks.length === 0) throw net.error('there is no layer or node, so this is not a net; might it be a solver?');
  if (blocks.length > MOST_NODES)
    throw net.error(`a net has at most ${MOST_NODES} nodes`, blocks[MOST_NODES].line, 'TOO_LARGE');
  const all = [
    ...readOuterInput(net).map((node) => ({ node, phases: [...PHASES] })),
    ...blocks.map((block) => ({ node: readNode(block, dialect, field === 'layers'), phases: phasesOf(block) })),
  ];
  const inPhase = (phase: Phase): NetNode[] => {
    const members = all.filter(({ phases }) => phases.includes(phase));
    // A source for just this phase goes before one for both. Without either, the other phase's serves.
    const sources = [
      members.filter(({ phases }) => phases.length === 1),
      members,
      all.filter(({ phases }) => phases.length > 0),
      all,
    ]
      .map((some) => some.filter(({ node }) => node.source).map(({ node }) => node))
      .find(({ length }) => length > 0);
    if (!sources) throw net.error('the net has no data node', blocks[0].line);
    if (sources.length > 1)
      throw sources[1].message.error(`the ${phase} phase has a second data node, and only one is supported`);
    const nodes = [sources[0], ...members.filter(({ node }) => !node.source).map(({ node }) => node)];
    checkWiring(nodes, phase);
    return nodes;
  };
  return { train: inPhase('train'), test: inPhase('test') };
}
