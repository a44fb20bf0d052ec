/** Groups a graph's nodes into kernels. Only each group's last node is stored. */
import type { Term } from '../kernels/fused/terms.js';
import type { MapOp, Spec } from '../ops/op.js';
import { sameShape } from '../ops/shapes.js';
import { product } from '../support/numbers.js';
import { isNode, type Graph, type Node } from './trace.js';

/** The elements that a reduction goes over. */
export interface Space {
  readonly shape: readonly number[];
  readonly axes: readonly number[];
}

export interface Step {
  readonly root: Node;
  /** The nodes that are computed on the way to the root, and the root. */
  readonly members: Set<Spec>;
  /** What its reductions go over, if it has any. */
  space?: Space;
  /** The product that it starts with, if any. */
  product?: Node;
}

/** Bounds a kernel's code, and its argument block. */
const MOST_MEMBERS = 40;
const MOST_BULKY = 2;

export const isBulky = (value: Spec): boolean => isNode(value) && value.op.kind === 'reduce' && value.op.bulky === true;

function fusable(node: Node): boolean {
  const { kind } = node.op;
  return (kind === 'map' || kind === 'reduce') && ![node, ...node.inputs].some(({ shape }) => shape.includes(0));
}

function isForEachElement(value: Spec): boolean {
  return isBulky(value) && sameShape(value.shape, (value as Node).inputs[0].shape);
}

/** For reductions, and for elementwise functions of them that stay the same shape: what was reduced. */
function spacesOf(nodes: readonly Node[]): Map<Spec, Space> {
  const spaces = new Map<Spec, Space>();
  for (const node of nodes.filter(fusable)) {
    const source = node.inputs.find(
      (input) => spaces.has(input) && sameShape(input.shape, node.shape) && !isForEachElement(input),
    );
    if (node.op.kind === 'reduce') spaces.set(node, { shape: node.inputs[0].shape, axes: node.op.axes(node.attrs) });
    else if (source) spaces.set(node, spaces.get(source)!);
  }
  return spaces;
}

const isCheap = (node: Node): boolean => node.op.kind === 'map' && (node.op.isCheap?.(node.inputs, node) ?? false);

/** Whether a step can compute a node without doing its work more than once for each element. */
function admits(step: Step, node: Node, space: Space | undefined): boolean {
  if (!fusable(step.root) || step.members.size >= MOST_MEMBERS) return false;
  if (isBulky(node) && [...step.members].filter(isBulky).length >= MOST_BULKY) return false;
  const shape = step.space?.shape ?? step.root.shape;
  if (node.op.kind === 'product') return !step.space && !step.product && sameShape(node.shape, shape);
  if (!fusable(node)) return false;
  if (space)
    return !step.product && sameShape(space.shape, shape) && sameShape(space.axes, step.space?.axes ?? space.axes);
  return isCheap(node) || product(node.shape) === product(shape);
}

/**
 * From the results back, each node joins the one step that uses it, if that step admits it. Cheap nodes may join several.
 * `fits` is any further limit on a step.
 */
export function fuse({ nodes, results }: Graph, fits?: (members: readonly Spec[]) => boolean): Step[] {
  const spaces = spacesOf(nodes);
  const stored = new Set(results);
  const users = new Map<Spec, Set<Step>>();
  const steps: Step[] = [];
  for (const node of nodes.toReversed()) {
    const space = spaces.get(node);
    let owners = [...(users.get(node) ?? [])];
    if (
      stored.has(node) ||
      (owners.length > 1 && !isCheap(node)) ||
      !owners.every((step) => admits(step, node, space) && (fits?.([...step.members, node]) ?? true))
    ) {
      owners = [{ root: node, members: new Set() }];
      steps.push(owners[0]);
    }
    for (const step of owners) {
      step.members.add(node);
      step.space ??= space;
      if (node.op.kind === 'product') step.product = node;
    }
    for (const input of node.inputs.filter(isNode)) {
      // A product reads its factors from memory.
      if (node.op.kind === 'product') stored.add(input);
      if (!users.has(input)) users.set(input, new Set());
      for (const step of owners) users.get(input)!.add(step);
    }
  }
  for (const step of steps)
    if (![...step.members].some((member) => (member as Node).op.kind === 'reduce')) step.space = undefined;
  return steps.reverse();
}

/** What a step reads from memory. */
export function operandsOfStep({ members }: Step): Spec[] {
  return [...new Set([...members].flatMap((member) => (member as Node).inputs))].filter((input) => !members.has(input));
}

/** The term of a step's root. `given` has the terms of what the step reads, and of its product. */
export function termOfStep(
  { root, members, product: start }: Step,
  given: (value: Spec) => Term,
  adapt: (term: Term, node: Node) => Term = (term) => term,
): Term {
  const terms = new Map<Spec, Term>();
  const termOf = (value: Spec): Term => {
    if (!terms.has(value)) {
      const node = value as Node;
      const computed = members.has(node) && node !== start;
      terms.set(
        node,
        computed
          ? adapt((node.op as MapOp<unknown>).term(node.inputs.map(termOf), node, node.attrs), node)
          : given(node),
      );
    }
    return terms.get(value)!;
  };
  return termOf(root);
}
