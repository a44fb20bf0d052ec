/** Which of a table's columns hold the vectors, and which the ids. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import type { NumberDType } from '../columns/types.js';
import { chooseIdName, IdsNotFound } from '../ids.js';
import { fileError, quote } from '../messages.js';
import { numberedName } from '../text/csv-order.js';
import { VECTOR_KEY } from '../text/json-paths.js';
import { USUAL_NAME } from '../text/rows.js';
import type { ReadableColumn, StoredColumn, StoredTable } from './table.js';

export interface VectorColumns {
  readonly name: string;
  readonly dtype: NumberDType;
  /** One of lists, or else one of numbers for each place in a vector. */
  readonly columns: readonly ReadableColumn[];
}

const namesOf = (columns: readonly StoredColumn[]): string => show(columns.map(({ name }) => name));

function numberDType({ decoding }: StoredColumn, inLists: boolean): NumberDType | undefined {
  const type = inLists ? decoding?.type.kind === 'list' && decoding.type.item : decoding?.type;
  return type && type.kind === 'number' ? type.dtype : undefined;
}

/** Such as the columns 0, 1, 2 that pandas makes of a matrix, in the order of their numbers. */
function numberedColumns({ file, columns }: StoredTable, start: string): VectorColumns | undefined {
  const numbered = columns.flatMap((column) => {
    const parts = column.name.startsWith(start) && numberDType(column, false) && numberedName(column.name);
    return parts ? [{ column: column as ReadableColumn, ...parts }] : [];
  });
  if (numbered.length < 2) return undefined;
  const [{ column: first, stem }] = numbered.sort((a, b) => a.number - b.number);
  const dtype = numberDType(first, false)!;
  const odd = numbered.find((each) => each.stem !== stem || numberDType(each.column, false) !== dtype);
  if (odd) {
    const problem = `has numbered columns that differ in name or type, ${namesOf([first, odd.column])}`;
    throw fileError('INVALID_FILE', file, `${problem}; ${option('field')} says how the names of the vectors' start`);
  }
  const name = /^(.+)_0$/s.exec(first.name)?.[1] ?? USUAL_NAME;
  return { name, dtype, columns: numbered.map(({ column }) => column) };
}

export function chooseVectors(table: StoredTable, field: string | undefined): VectorColumns {
  const { file, columns } = table;
  const lists = columns.filter((column): column is ReadableColumn => numberDType(column, true) !== undefined);
  const named = lists.filter(({ name }) => (field === undefined ? VECTOR_KEY.test(name) : name === field));
  // A list of tokens or labels beside a matrix's columns must not pass for the vectors.
  const isDoubtful = field !== undefined || lists.every((each) => !numberDType(each, true)!.startsWith('float'));
  const numbered = named.length === 0 && isDoubtful ? numberedColumns(table, field ?? '') : undefined;
  if (numbered) return numbered;
  const promised = columns.find(({ name }) => VECTOR_KEY.test(name));
  const choices = named.length > 0 || field !== undefined || promised ? named : lists;
  if (choices.length === 1) return { name: choices[0].name, dtype: numberDType(choices[0], true)!, columns: choices };
  if (choices.length > 1) {
    const problem = `has several columns of vectors, ${namesOf(choices)}; name the one to read with ${option('field')}`;
    throw fileError('INVALID_FILE', file, problem);
  }
  const wanted = field ?? promised?.name;
  const problem =
    wanted === undefined
      ? 'has no column of lists of numbers'
      : columns.some(({ name }) => name === wanted)
        ? `column ${quote(wanted)} does not hold lists of numbers`
        : `has no column ${quote(wanted)}`;
  const advice =
    lists.length > 0 ? `${option('field')} takes one of ${namesOf(lists)}` : `its columns are ${namesOf(columns)}`;
  throw fileError(field === undefined ? 'INVALID_FILE' : 'INVALID_ARGUMENT', file, `${problem}; ${advice}`);
}

/** Where pandas keeps an index that has no name. */
const PANDAS_INDEX = '__index_level_0__';

export function chooseIds(
  file: string,
  columns: readonly ReadableColumn[],
  id: string | undefined,
): ReadableColumn | undefined {
  const usable = columns.filter(({ decoding: { type } }) => type.kind === 'string' || type.kind === 'number');
  const name = id ?? chooseIdName(usable.map((column) => column.name)) ?? PANDAS_INDEX;
  const chosen = usable.find((column) => column.name === name);
  if (chosen || id === undefined) return chosen;
  throw new IdsNotFound(file, `has no column ${quote(id)} of text or numbers; it has ${namesOf(usable)}`);
}
