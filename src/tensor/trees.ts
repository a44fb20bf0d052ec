/** Arrays, plain objects and Maps that hold tensors. */
import { invalidArgument, isPlainObject } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { isInstance } from '../core/realms.js';
import type { Spec } from '../ops/shapes.js';
import { areAlike } from '../runtime/cache.js';
import { describeCoding, partsIn, sidesOf, tensorsOf, withTensors } from './parts.js';
import { preparedIn, wrapPrepared } from './prepared.js';
import type { QuantizedTensor } from './quantized.js';
import { valueIn, type Tensor } from './tensor.js';

const MOST_LEVELS = 64;

export interface Flattened {
  readonly values: Spec[];
  /** Equal for trees that differ only in their tensors. */
  readonly structure: string;
  /** The first leaf that is an object but not a tensor, such as a class instance. What it holds cannot be seen. */
  readonly opaque?: object;
  /** A tree like the original, with these in its tensors' places and each other leaf as `other` gives it. */
  rebuild(tensors: readonly unknown[], other?: (leaf: unknown) => unknown): unknown;
}

type Builder = (tensors: readonly unknown[], other?: (leaf: unknown) => unknown) => unknown;

const identities = new WeakMap<object, number>();
let identitiesGiven = 0;

/** Primitives count by value, and everything else by identity. */
function keyOf(leaf: unknown): string {
  if (typeof leaf === 'string') return JSON.stringify(leaf);
  const byIdentity = typeof leaf === 'symbol' ? Symbol.keyFor(leaf) === undefined : Object(leaf) === leaf;
  if (!byIdentity) return Object.is(leaf, -0) ? '-0' : `${typeof leaf} ${String(leaf)}`;
  if (!identities.has(leaf as object)) identities.set(leaf as object, identitiesGiven++);
  return `#${identities.get(leaf as object)}`;
}

function kindOfBranch(tree: unknown): 'array' | 'object' | 'map' | undefined {
  if (Array.isArray(tree)) return 'array';
  if (isPlainObject(tree)) return 'object';
  return isInstance(tree, Map) ? 'map' : undefined;
}

/** For trees whose tensors are held in something else, such as a GPU's. */
export interface Holding {
  /** The tensor that a leaf holds, or else the leaf. */
  open(leaf: unknown): unknown;
  /** What `rebuild` gives for a tensor. */
  close(tensor: unknown): unknown;
}

const BARE: Holding = { open: (leaf) => leaf, close: (tensor) => tensor };

export function flatten(operation: string, root: unknown, { open, close }: Holding = BARE): Flattened {
  const values: Spec[] = [];
  let structure = '';
  let opaque: object | undefined;
  const visit = (given: unknown, level: number): Builder => {
    const tree = open(given);
    const value = valueIn(tree);
    if (value) {
      const index = values.push(value) - 1;
      structure += 'T,';
      return (tensors) => close(tensors[index]);
    }
    const parts = partsIn(tree);
    if (parts) {
      structure += `${describeCoding(parts)}(${sidesOf(parts)}),`;
      const first = values.length;
      const end = values.push(...tensorsOf(parts).map((part) => valueIn(part)!));
      // It stands with the other leaves where those are replaced, as in gradients.
      return (tensors, other) =>
        other ? other(tree) : close(withTensors(parts, tensors.slice(first, end) as Tensor[]));
    }
    const prepared = preparedIn(tree);
    if (prepared) {
      const inner = flatten(operation, prepared.stored);
      structure += `prepared(${prepared.rows},${inner.structure}),`;
      const first = values.length;
      const end = values.push(...inner.values);
      return (tensors, other) =>
        other
          ? other(tree)
          : close(wrapPrepared({ ...prepared, stored: inner.rebuild(tensors.slice(first, end)) as Leaf }));
    }
    const kind = kindOfBranch(tree);
    if (!kind) {
      if (typeof tree === 'object' && tree !== null) opaque ??= tree;
      structure += `${keyOf(tree)},`;
      return (_, other) => (other ? other(tree) : tree);
    }
    if (level === MOST_LEVELS)
      throw new DemitensorError('TOO_LARGE', `${operation}: a tree holds itself, or has over ${MOST_LEVELS} levels`);
    structure += `${kind}(`;
    const branches = Array.from(
      kind === 'object' ? Object.entries(tree as object) : (tree as Map<unknown, unknown>).entries(),
      ([key, branch]) => {
        if (kind !== 'array') structure += `${keyOf(key)}:`;
        return { key, build: visit(branch, level + 1) };
      },
    );
    structure += '),';
    return (tensors, other) => {
      if (kind === 'array') return branches.map(({ build }) => build(tensors, other));
      const entries = branches.map(({ key, build }) => [key as string, build(tensors, other)] as const);
      return kind === 'map' ? new Map(entries) : Object.fromEntries(entries);
    };
  };
  const rebuild = visit(root, 0);
  return { values, structure, opaque, rebuild };
}

/** Says whether a tree is like one that was seen, and adds its tensors to `values` as `flatten` would list them. */
export type Matcher = (tree: unknown, values: Spec[]) => boolean;

/** A quick way to know a tree again, for the usual kind: arrays of tensors and primitives. It holds on to no tensor. */
export function matcherOf(seen: unknown): Matcher {
  const own = valueIn(seen);
  if (own) return tensorMatcher({ format: own.format, shape: own.shape, weak: own.weak });
  if (Array.isArray(seen)) return arrayMatcher(Array.from(seen, matcherOf));
  return primitiveMatcher(Object(seen) === seen ? Symbol('no tree is this') : seen);
}

const tensorMatcher =
  (spec: Spec): Matcher =>
  (tree, values) => {
    const value = valueIn(tree);
    return value !== undefined && areAlike(value, spec) && values.push(value) > 0;
  };

const arrayMatcher =
  (branches: readonly Matcher[]): Matcher =>
  (tree, values) =>
    Array.isArray(tree) &&
    tree.length === branches.length &&
    branches.every((matches, at) => matches(tree[at], values));

const primitiveMatcher =
  (seen: unknown): Matcher =>
  (tree) =>
    Object.is(tree, seen);

type Leaf = Tensor | QuantizedTensor;

interface Leaves extends Pick<Flattened, 'opaque'> {
  readonly leaves: readonly Leaf[];
  mapLeaves(change: (leaf: Leaf) => Leaf): unknown;
}

/** A tree's tensors, with each quantised one whole, for work that cannot be done on its parts one by one. */
export function leavesOf(operation: string, root: unknown): Leaves {
  const leaves: Leaf[] = [];
  const open = (leaf: unknown): unknown => {
    if (preparedIn(leaf)) throw invalidArgument(operation, 'each leaf', 'a Tensor or a QuantizedTensor', leaf);
    const parts = partsIn(leaf);
    if (parts || valueIn(leaf)) leaves.push(leaf as Leaf);
    return parts ? tensorsOf(parts)[0] : leaf;
  };
  const { rebuild, opaque } = flatten(operation, root, { ...BARE, open });
  return { leaves, opaque, mapLeaves: (change) => rebuild(leaves.map(change)) };
}
