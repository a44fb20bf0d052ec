/** Groups a graph's nodes into kernels. Only a group's last node is stored, and any results that it has taken in. */
import { product } from '../core/numbers.js';
import { isPacked } from '../formats/format.js';
import type { Term } from '../kernels/fused/terms.js';
import { add } from '../ops/arithmetic.js';
import type { MapOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { sameShape } from '../ops/shapes.js';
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
  /** What it stores, in the graph's order: the root and, with `joinsResults`, earlier members. */
  readonly outputs: Node[];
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

/** Fused into one step, a running sum of many gradients would hold all of them until the last. */
const addsProduct = ({ op, region, inputs }: Node): boolean =>
  op === (add as unknown) &&
  region === 'backward' &&
  inputs.some((input) => isNode(input) && input.op.kind === 'product');

/** Whether a step can compute a node without doing its work more than once for each element. */
function admits(step: Step, node: Node, space: Space | undefined): boolean {
  if (!fusable(step.root) || step.members.size >= MOST_MEMBERS) return false;
  if (step.outputs.length > 1 && (space || node.op.kind !== 'map')) return false;
  if (isBulky(node) && [...step.members].filter(isBulky).length >= MOST_BULKY) return false;
  const shape = step.space?.shape ?? step.root.shape;
  if (node.op.kind === 'product') return !step.space && !step.product && sameShape(node.shape, shape);
  if (!fusable(node) || (step.product && addsProduct(node))) return false;
  if (space)
    return !step.product && sameShape(space.shape, shape) && sameShape(space.axes, step.space?.axes ?? space.axes);
  return isCheap(node) || product(node.shape) === product(shape);
}

export interface FuseOptions {
  /** Any further limit on a step. */
  fits?(members: readonly Spec[]): boolean;
  /** Whether elementwise results of one shape share a pass, as a parameter and its moments should when they are updated. */
  readonly joinsResults?: boolean;
}

/**
 * From the results back, each node joins the one step that uses it, if that step admits it. Cheap nodes may join several.
 */
export function fuse({ nodes, results }: Graph, { fits, joinsResults = false }: FuseOptions = {}): Step[] {
  const spaces = spacesOf(nodes);
  const returned = new Set(results);
  const stored = new Set<Spec>();
  const isPlain = (node: Node): boolean => node.op.kind === 'map' && !spaces.has(node) && !isPacked(node.format);
  const users = new Map<Spec, Set<Step>>();
  const steps: Step[] = [];
  /** The step of the result that was last met, if that can take in others. */
  let latest: Step | undefined;
  for (const node of nodes.toReversed()) {
    const space = spaces.get(node);
    let owners = [...(users.get(node) ?? [])];
    const host = joinsResults && returned.has(node) && isPlain(node) ? (owners[0] ?? latest) : undefined;
    const joins =
      host &&
      host === latest &&
      !host.space &&
      !host.product &&
      owners.length <= 1 &&
      sameShape(host.root.shape, node.shape) &&
      admits(host, node, space);
    if (joins && !stored.has(node)) {
      owners = [host];
      host.outputs.unshift(node);
    } else if (
      stored.has(node) ||
      returned.has(node) ||
      (owners.length > 1 && !isCheap(node)) ||
      !owners.every((step) => admits(step, node, space) && (fits?.([...step.members, node]) ?? true))
    ) {
      owners = [{ root: node, members: new Set(), outputs: [node] }];
      steps.push(owners[0]);
      if (returned.has(node)) latest = isPlain(node) ? owners[0] : undefined;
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

/** The terms of a step's outputs. `given` has the terms of what the step reads, and of its product. */
export function termsOfStep(
  { outputs, members, product: start }: Step,
  given: (value: Spec) => Term,
  adapt: (term: Term, node: Node) => Term = (term) => term,
): Term[] {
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
  return outputs.map(termOf);
}
