import type { Candidate } from '../candidates.js';
import { collectTargets, type ListedTarget } from './target-list.js';
import { targetOf, type Target } from './target.js';

export type Choice = Candidate & Target;

export const USUAL_CHOICES = 'f16,bf16,e4m3,e5m2,e4m3:row,int8,q8_0,q6_k,q5_0,q4_k,q4_0,nvfp4,mxfp4';

/** From what `--to` gave, or from a list as it would be typed. */
export function choicesOf(list: string | readonly ListedTarget[]): Choice[] {
  const targets = typeof list === 'string' ? collectTargets(list) : list;
  return targets.map((listed) => ({ ...targetOf(listed)!, label: listed.label }));
}
