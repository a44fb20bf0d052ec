/** From a conversion's options to its plan. */
import { option } from '../core/audience.js';
import type { StoredTensor } from '../io/format.js';
import { selectTensors } from '../io/globs.js';
import { fileError, quote } from '../io/messages.js';
import { GGUF } from '../io/registry.js';
import { REASONS } from '../reports/figures.js';
import { isModel } from '../reports/planning/llama.js';
import { checkUnmixed, planConversion, type Step } from '../reports/planning/plan.js';
import { targetOf } from '../reports/planning/target.js';
import type { Input } from './input.js';
import type { ConversionOptions } from './options.js';

export interface Setting {
  /** The tensors that are written, and the family of the format that they go to. */
  readonly chosen: readonly StoredTensor[];
  readonly format: string;
  readonly hasImportance: boolean;
}

/** Why llama.cpp would not run these tensors as a GGUF file, if it would not. */
export function obstacleOf(
  whole: Input,
  chosen: readonly StoredTensor[],
  { dropMetadata }: ConversionOptions,
): string | undefined {
  if (dropMetadata) return `${option('dropMetadata', true)} leaves out any architecture and tokenizer`;
  const plain = `${option('tensor')} chooses plain tensors`;
  if (isModel(whole.metadata))
    return chosen.length < whole.tensors.length ? `${plain}, not the whole model` : undefined;
  if (whole.location && whole.format !== GGUF.name) return whole.obstacle ?? plain;
  return "the input has no architecture or tokenizer; to make a model, convert the model's folder or its name on the hub";
}

export function planSteps(
  whole: Input,
  options: ConversionOptions,
  { chosen, format, hasImportance }: Setting,
): Step[] {
  const flags = { ...options, to: options.to ?? whole.usualDtype };
  const obstacle = format === GGUF.name ? obstacleOf(whole, chosen, options) : `the output is ${format}`;
  if (obstacle) checkUnmixed(whole.name, targetOf(flags), obstacle);
  const typed = Object.entries(options.type ?? {}).map(([glob, to]) => ({
    glob,
    tensors: new Set(selectTensors(whole, option('type'), glob)),
    target: targetOf({ ...options, to, pure: true })!,
  }));
  const steps = planConversion(whole, {
    target: targetOf({ ...flags, pure: options.pure || obstacle !== undefined }),
    overrides: new Map(
      typed.flatMap(({ tensors, target }) => Array.from(tensors, (stored) => [stored, target] as const)),
    ),
    chosen,
    keep: selectTensors(whole, option('keep'), options.keep ?? []),
    runnable: format === GGUF.name && isModel(whole.metadata),
    hasImportance,
  });
  for (const { glob, tensors } of typed) {
    const own = steps.filter(({ stored }) => tensors.has(stored));
    if (own.some(({ kept }) => !kept || kept === 'same-dtype')) continue;
    const why =
      own.length > 0 ? `${quote(own[0].stored.name)} is ${REASONS[own[0].kept!]}` : 'none of its tensors is written';
    throw fileError('INVALID_ARGUMENT', whole.name, `${option('type')} ${quote(glob)} does nothing, since ${why}`);
  }
  return steps;
}
