/** Functions from functions of tensors to others. */
import { checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { isInstance } from '../core/realms.js';
import type { Storage } from '../kernels/job.js';
import type { View } from '../kernels/view.js';
import { currentInterpreter } from '../ops/apply.js';
import { asView, eager } from '../ops/eager.js';
import type { Spec } from '../ops/shapes.js';
import { BoundedCache, signatureOf } from '../runtime/cache.js';
import { donationTest } from '../runtime/donation.js';
import { Executable } from '../runtime/executable.js';
import { differentiate } from '../runtime/gradients.js';
import { trace, type Graph } from '../runtime/trace.js';
import { Workspace } from '../runtime/workspace.js';
import { valueIn, wrap, type Tensor } from './tensor.js';
import { flatten, matcherOf, type Flattened, type Holding, type Matcher } from './trees.js';

export const MOST_SIGNATURES = 64;

export function checkFunction(operation: string, fn: unknown): void {
  if (typeof fn !== 'function') throw invalidArgument(operation, 'the argument', 'a function', fn);
}

/** The tensors inside a class instance would go stale or get no gradient, and nothing would say so. */
export function flattenArguments(operation: string, name: string, tree: unknown, holding?: Holding): Flattened {
  const flattened = flatten(operation, tree, holding);
  if (!flattened.opaque) return flattened;
  throw invalidArgument(
    operation,
    name,
    'tensors, primitives and functions, in arrays, plain objects and Maps',
    flattened.opaque,
  );
}

/** Traces a call that gives a tree. */
export function traceCall(
  specs: readonly Spec[],
  call: (parameters: Tensor[]) => unknown,
  holding?: Holding,
): { graph: Graph; results: Flattened } {
  let results!: Flattened;
  const graph = trace(specs, (parameters) => {
    const result = call(parameters.map(wrap));
    if (isInstance(result, Promise)) throw invalidArgument('compile', "the function's result", 'synchronous', result);
    return (results = flatten('compile', result, holding)).values;
  });
  return { graph, results };
}

/** For `compile`. */
export interface CompileOptions {
  /**
   * The places of arguments whose tensors may be overwritten by the results that replace them, which saves a copy. After
   * a call, use those results and not the tensors that were passed.
   */
  donate?: readonly number[];
}

/** For each compiled function, its `valueAndGrad`, compiled too. It is kept, since that may be asked for at each step. */
const compiledGradients = new WeakMap<object, unknown>();

/**
 * A function that gives what `fn` gives, with its operations fused and its buffers planned. `fn` is traced once for
 * each signature: the dtypes and shapes of its tensor arguments, and the values of its others. Tensors that it captures
 * are read at each call; other captured values stay as they were when it was traced.
 * @example
 * ```ts
 * const step = compile((a: Tensor, b: Tensor) => a.mul(b).add(a).relu());
 * step(tensor([1, -2]), tensor([3, 4])).toArray(); // => [4, 0]
 * ```
 */
export function compile<Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  options?: CompileOptions,
): (...args: Args) => Result {
  checkFunction('compile', fn);
  const result = compiled(fn, readDonate(options));
  compiledGradients.set(result, compiled(valueAndGrad(fn as (...args: unknown[]) => Result)));
  return result;
}

export function readDonate(options: CompileOptions | undefined): number[] {
  const { donate = [] } = readOptions('compile', options, ['donate']);
  if (!Array.isArray(donate))
    throw invalidArgument('compile', 'donate', "an array of arguments' places, such as [1]", donate);
  return Array.from(donate, (place) => checkInteger('compile', 'each of donate', place, 0));
}

/** Where the tensors of the donated arguments are among those of all. */
export function donatedValues(args: readonly unknown[], donate: readonly number[], holding?: Holding): number[] {
  if (donate.length === 0) return [];
  for (const place of donate)
    checkInteger('compile', `each of donate, for a call with ${args.length} arguments,`, place, 0, args.length - 1);
  let end = 0;
  return args.flatMap((arg, place) => {
    const own = flatten('compile', arg, holding).values.map(() => end++);
    return donate.includes(place) ? own : [];
  });
}

interface Traced {
  readonly results: Flattened;
  executableFor(inputs: readonly View[]): Executable;
}

function executables(graph: Graph, donated: readonly number[]): Traced['executableFor'] {
  const captured = [...new Set(graph.nodes.flatMap(({ inputs }) => inputs))].filter(
    (value): value is View => 'storage' in value,
  );
  const canDonate = donated.length > 0 ? donationTest(captured, donated) : undefined;
  let [donating, copying]: (Executable | undefined)[] = [];
  return (inputs) =>
    canDonate?.(inputs)
      ? (donating ??= new Executable('compile', graph, donated))
      : (copying ??= new Executable('compile', graph));
}

/** One call, traced and ready to run. */
interface Call {
  readonly executable: Executable;
  readonly inputs: readonly View[];
  readonly workspaceOf: (bytes: number) => Storage;
  resultOf(views: readonly View[]): unknown;
}

export const asInput = (value: Spec): View => asView('compile', value);

/** Finds what `make` gave for arguments of the same signature, with their tensors. */
export function bySignature<T>(
  make: (args: readonly unknown[], given: Flattened) => T,
): (args: readonly unknown[]) => [T, View[]] {
  const cache = new BoundedCache<T>(MOST_SIGNATURES);
  let last: { readonly matches: Matcher; readonly made: T } | undefined;
  return (args) => {
    const matched: Spec[] = [];
    if (last?.matches(args, matched)) return [last.made, matched.map(asInput)];
    const given = flattenArguments('compile', 'the arguments', args);
    const [inputs, matches] = [given.values.map(asInput), matcherOf(args)];
    const made = cache.get(given.structure + given.values.map(signatureOf).join(), () => make(args, given));
    last = { matches, made };
    return [made, inputs];
  };
}

export function callsOf(
  fn: (...args: never[]) => unknown,
  donate: readonly number[],
): (args: readonly unknown[]) => Call {
  const workspace = new Workspace();
  const workspaceOf = (bytes: number): Storage => workspace.take(bytes);
  const tracedFor = bySignature((args, { values, rebuild }): Traced => {
    const donated = donatedValues(args, donate);
    const { graph, results } = traceCall(values, (parameters) => fn(...(rebuild(parameters) as never[])));
    return { executableFor: executables(graph, donated), results };
  });
  return (args) => {
    const [{ executableFor, results }, inputs] = tracedFor(args);
    return {
      executable: executableFor(inputs),
      inputs,
      workspaceOf,
      resultOf: (views) => results.rebuild(views.map(wrap)),
    };
  };
}

function compiled<Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  donate: readonly number[] = [],
): (...args: Args) => Result {
  const callOf = callsOf(fn as never, donate);
  return (...args) => {
    if (currentInterpreter() !== eager) {
      flattenArguments('compile', 'the arguments', args);
      return fn(...args);
    }
    const { executable, inputs, workspaceOf, resultOf } = callOf(args);
    return resultOf(executable.run(inputs, workspaceOf)) as Result;
  };
}

/**
 * As `compile`, but a call gives a promise, and leaves the event loop free for timers, requests and other calls. Calls of one
 * function take turns. Leave its arguments and the tensors that it captures as they are until the promise has settled.
 * @example
 * ```ts
 * const square = compileAsync((x: Tensor) => x.matmul(x));
 * (await square(tensor([[1, 2], [0, 1]]))).toArray(); // => [[1, 4], [0, 1]]
 * ```
 */
export function compileAsync<Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  options?: CompileOptions,
): (...args: Args) => Promise<Result> {
  checkFunction('compileAsync', fn);
  const callOf = callsOf(fn as never, readDonate(options));
  const inTurn = takingTurns();
  return async (...args) => {
    const { executable, inputs, workspaceOf, resultOf } = callOf(args);
    return resultOf(await inTurn(() => executable.runAsync(inputs, workspaceOf))) as Result;
  };
}

/** For calls that share one workspace. */
export function takingTurns(): <T>(call: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (call) => {
    const own = last.then(call);
    last = own.then(
      () => {},
      () => {},
    );
    return own;
  };
}

/**
 * A function that gives `[value, gradients]`: what `fn` returns, and its gradients with respect to the first argument,
 * which is a tensor or a tree of them. `fn` returns a floating scalar, or an array that starts with one and goes on
 * with anything else. The gradients come in the same tree, dtypes and shapes, with `null` for any other leaf.
 * @example
 * ```ts
 * const loss = ({ w }: { w: Tensor }, x: Tensor) => w.mul(x).sum();
 * const [value, gradients] = valueAndGrad(loss)({ w: tensor([1, 2]) }, tensor([3, 4]));
 * value.item(); // => 11
 * gradients.w.toArray(); // => [3, 4]
 * ```
 */
export function valueAndGrad<Params, Rest extends unknown[], Result>(
  fn: (params: Params, ...rest: Rest) => Result,
): (params: Params, ...rest: Rest) => [value: Result, gradients: Params] {
  const operation = 'valueAndGrad';
  checkFunction(operation, fn);
  if (compiledGradients.has(fn)) return compiledGradients.get(fn) as never;
  return (params, ...rest) => {
    const { values, rebuild } = flattenArguments(operation, 'the parameters', params);
    let result!: Result;
    const gradients = differentiate(values, (leaves) => {
      result = fn(rebuild(leaves.map(wrap)) as Params, ...rest);
      const loss = valueIn(Array.isArray(result) ? result[0] : result);
      if (!loss)
        throw invalidArgument(operation, "the function's result", 'a Tensor, or an array that starts with one', result);
      if (loss.format.kind === 'float' && product(loss.shape) === 1) return loss;
      throw new DemitensorError(
        loss.format.kind === 'float' ? 'INVALID_SHAPE' : 'INVALID_DTYPE',
        `${operation}: the function must give one floating value, not ${loss.format.name} of shape ${show(loss.shape)}; use sum() or mean()`,
      );
    });
    return [
      result,
      rebuild(
        gradients.map((gradient) => (gradient ? wrap(gradient) : null)),
        () => null,
      ) as Params,
    ];
  };
}
