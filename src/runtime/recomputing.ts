/**
 * Has a backward pass run a marked block's steps again, so that their values need not be kept for it. This comes after fusion:
 * the same kernels run on the same inputs, and so give the same bits and the same noise.
 */
import type { Spec } from '../ops/shapes.js';
import { operandsOfStep, type Step } from './fuse.js';
import type { Node, Region } from './trace.js';

export interface Schedule {
  readonly steps: readonly Step[];
  readonly results: readonly Spec[];
}

const regionOf = ({ root }: Step): Region | undefined => root.region;
const isBackward = (step: Step): boolean => regionOf(step) === 'backward';
const isInBlock = (step: Step): boolean => typeof regionOf(step) === 'object';

function isKept({ root, product, outputs }: Step): boolean {
  const isCostly = product !== undefined || root.op.kind === 'kernel';
  return outputs.length > 1 || (isCostly && typeof root.region === 'object' && root.region.keepsProducts);
}

/** The blocks whose results the rest of the forward pass needs before the backward one can go on. */
function earlyBlocks(steps: readonly Step[]): Set<Region | undefined> {
  const early = new Set<Region | undefined>();
  /** For each value that the backward pass depends on, the regions that read it on the way there. */
  const readers = new Map<Spec, Set<Region | undefined>>();
  for (const step of steps.toReversed()) {
    const regions = step.outputs.flatMap((output) => [...(readers.get(output) ?? [])]);
    if (isInBlock(step) && regions.some((each) => each !== 'backward' && each !== regionOf(step)))
      early.add(regionOf(step));
    if (isBackward(step) || regions.length > 0)
      for (const operand of operandsOfStep(step))
        readers.set(operand, (readers.get(operand) ?? new Set<Region | undefined>()).add(regionOf(step)));
  }
  return early;
}

/** Any other block, such as a slice of a loss, waits until the backward pass reads it, and so runs only once. */
function postponed(steps: readonly Step[], early: ReadonlySet<Region | undefined>): Step[] {
  const waiting = new Map<Spec, Step>();
  const ordered: Step[] = [];
  const awaited = (step: Step): Step[] => operandsOfStep(step).flatMap((operand) => waiting.get(operand) ?? []);
  const release = (isChosen: (step: Step) => boolean): void => {
    for (const step of waiting.values()) {
      if (!isChosen(step) || awaited(step).length > 0) continue;
      ordered.push(step);
      for (const output of step.outputs) waiting.delete(output);
    }
  };
  for (const step of steps) {
    const blocks = new Set(awaited(step).map(regionOf));
    if (isBackward(step) && blocks.size > 0) release((each) => blocks.has(regionOf(each)));
    const waits = !isBackward(step) && (blocks.size > 0 || (isInBlock(step) && !early.has(regionOf(step))));
    if (waits) for (const output of step.outputs) waiting.set(output, step);
    else ordered.push(step);
  }
  release(() => true);
  return ordered;
}

/** The same step, reading other values. `copies` gains its outputs. */
function copyOf(step: Step, operandFor: (value: Spec) => Spec, copies: Map<Spec, Spec>): Step {
  const members = new Map<Spec, Node>();
  const memberFor = (node: Node): Node => {
    const inputFor = (input: Spec): Spec => (step.members.has(input) ? memberFor(input as Node) : operandFor(input));
    if (!members.has(node)) members.set(node, { ...node, inputs: node.inputs.map(inputFor) });
    return members.get(node)!;
  };
  for (const output of step.outputs) copies.set(output, memberFor(output));
  return {
    root: memberFor(step.root),
    members: new Set(Array.from(step.members, (member) => memberFor(member as Node))),
    outputs: step.outputs.map(memberFor),
    space: step.space,
    product: step.product && memberFor(step.product),
  };
}

export function recomputing({ steps: given, results }: Schedule): Schedule {
  if (!given.some(isInBlock) || !given.some(isBackward)) return { steps: given, results };
  const early = earlyBlocks(given);
  const steps = postponed(given, early);
  /** What only its own block and the backward pass read, with the place of the step that makes it. */
  const dropped = new Map<Spec, number>();
  steps.forEach((step, at) => {
    for (const operand of isBackward(step) ? [] : operandsOfStep(step))
      if ((operand as Node).region !== regionOf(step)) dropped.delete(operand);
    if (early.has(regionOf(step)) && !isKept(step)) dropped.set(step.root, at);
  });
  for (const result of results) dropped.delete(result);

  const [first, again] = [new Map<Spec, Spec>(), new Map<Spec, Spec>()];
  const kept = (value: Spec): Spec => first.get(value) ?? value;
  const recomputed = (value: Spec): Spec => again.get(value) ?? kept(value);
  const missingFor = (step: Step): Step[] => {
    const places = new Set<number>();
    const add = (each: Step): void => {
      for (const operand of operandsOfStep(each))
        if (dropped.has(operand) && !again.has(operand)) places.add(dropped.get(operand)!);
    };
    add(step);
    for (const place of places) add(steps[place]);
    return [...places].sort((a, b) => a - b).map((place) => steps[place]);
  };
  const scheduled = steps.flatMap((step) =>
    isBackward(step)
      ? [...missingFor(step).map((each) => copyOf(each, recomputed, again)), copyOf(step, recomputed, first)]
      : copyOf(step, kept, first),
  );

  // What a block made only for the backward pass is now made twice, and read once.
  const needed = new Set(results.map(kept));
  const isNeeded = ({ outputs }: Step): boolean => outputs.some((output) => needed.has(output));
  for (const step of scheduled.toReversed())
    if (isNeeded(step)) operandsOfStep(step).forEach((each) => needed.add(each));
  return { steps: scheduled.filter(isNeeded), results: results.map(kept) };
}
