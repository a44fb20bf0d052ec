/**
 * Gives the library's model its tokens and merges after it is made. Its own way makes several objects for each, which takes
 * tens of megabytes for a language model.
 */
import { times } from '../../core/numbers.js';
import { isRecord } from '../../io/json.js';
import { TokenTable } from './token-table.js';

/** A merge is two tokens, apart or with a space between them. */
type Merge = string | readonly [string, string];

interface Merges {
  readonly length: number;
  forEach(visit: (merge: Merge, rank: number) => void): void;
}

type Ids = Pick<ReadonlyMap<string, number>, 'get' | 'has'>;

/** What tokenizer.json holds as `model`. A table may stand for its object of ids. */
interface ModelDefinition {
  readonly vocab: Readonly<Record<string, number>> | TokenTable;
  readonly merges?: Merges;
  readonly unk_token?: string;
}

/** A token of a word that is being merged. */
interface Piece {
  readonly token: string;
  readonly bias: number;
  readonly next: Piece;
  score?: number;
}

/** The library's. */
export interface Model {
  tokens_to_ids: Ids;
  vocab: string[];
  unk_token_id?: number;
  add_node?(queue: { push(piece: Piece): void }, piece: Piece): void;
}

const hasTable = (definition: unknown): definition is ModelDefinition =>
  isRecord(definition) && (isRecord(definition.vocab) || definition.vocab instanceof TokenTable);

/** What to make the library's model from. */
export function emptied(definition: unknown): unknown {
  if (!hasTable(definition)) return definition;
  return { ...definition, vocab: {}, ...(definition.merges && { merges: [] }) };
}

/** The rank of the merge of two tokens, from a hash table of their ids. Of merges that are the same, the last counts. */
function ranksOf(merges: Merges, ids: Pick<Ids, 'get'>): (left: string, right: string) => number | undefined {
  // llama.cpp allows a merge of what is no token.
  const others = new Map<string, number>();
  const idOf = (token: string): number | undefined => ids.get(token) ?? others.get(token);
  const pairs = new Int32Array(2 * merges.length);
  const shift = Math.clz32(2 * merges.length + 1);
  const ranks = new Int32Array(2 ** (32 - shift)).fill(-1);
  // Unknown to whoever wrote the file, so that none can make them all collide.
  const [first, second] = times(2, () => (Math.random() * 2 ** 32) | 1);
  const placeOf = (left: number, right: number): number => {
    const mixed = Math.imul(left, first) + right;
    let place = Math.imul(mixed ^ (mixed >>> 16), second) >>> shift;
    while (ranks[place] >= 0 && (pairs[2 * ranks[place]] !== left || pairs[2 * ranks[place] + 1] !== right))
      place = (place + 1) % ranks.length;
    return place;
  };
  merges.forEach((merge, rank) => {
    const halves = typeof merge === 'string' ? merge.split(' ', 2) : merge;
    for (let side = 0; side < 2; side++) {
      const half = halves[side] ?? '';
      const id = idOf(half);
      pairs[2 * rank + side] = id ?? ~others.size;
      if (id === undefined) others.set(half, ~others.size);
    }
    ranks[placeOf(pairs[2 * rank], pairs[2 * rank + 1])] = rank;
  });
  return (left, right) => {
    const [leftId, rightId] = [idOf(left), idOf(right)];
    const rank = leftId === undefined || rightId === undefined ? -1 : ranks[placeOf(leftId, rightId)];
    return rank < 0 ? undefined : rank;
  };
}

const merging =
  (rankOf: ReturnType<typeof ranksOf>): Model['add_node'] =>
  (queue, piece) => {
    const rank = rankOf(piece.token, piece.next.token);
    if (rank === undefined) return;
    piece.score = rank + piece.bias;
    queue.push(piece);
  };

type Lookup = Pick<TokenTable, 'get' | 'at'>;

/** Only decoding needs the tokens by their ids. */
function lookupOf(vocab: Readonly<Record<string, number>>): Lookup {
  let tokens: string[] | undefined;
  const inverted = (): string[] => {
    const all = Object.keys(vocab);
    const byId = new Array<string>(all.length);
    for (const token of all) byId[vocab[token]] = token;
    return byId;
  };
  return {
    get: (token) => (Object.hasOwn(vocab, token) ? vocab[token] : undefined),
    at: (id) => (tokens ??= inverted())[id],
  };
}

/**
 * Fills a model that was made from the `emptied` definition, and so has only the added tokens. It gives the function from an
 * id to its token. The library can decode an id only once that has been asked for it.
 */
export function fill(model: Model, definition: unknown): (id: number) => string | undefined {
  if (!hasTable(definition)) return (id) => model.vocab[id];
  const own = definition.vocab instanceof TokenTable ? definition.vocab : lookupOf(definition.vocab);
  const added = model.tokens_to_ids;
  const get = (token: string): number | undefined => added.get(token) ?? own.get(token);
  model.unk_token_id = typeof definition.unk_token === 'string' ? own.get(definition.unk_token) : undefined;
  model.tokens_to_ids = { get, has: (token) => own.get(token) !== undefined || added.has(token) };
  if (model.add_node) model.add_node = merging(ranksOf(definition.merges!, own));
  return (id) => (model.vocab[id] ??= own.at(id)!);
}
