/** It is only type-checked. */
import type { EmbedOptions } from 'demitensor/models';
import type { VectorIndex } from 'demitensor/search';

export const search = (index: VectorIndex, k?: number) => index.search([1], { k, filter: undefined });
export const options: EmbedOptions = { kind: undefined, onProgress: undefined };
