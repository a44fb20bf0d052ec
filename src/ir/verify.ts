import {
  inputsOf,
  literalOf,
  resolveSlot,
  SIGNATURES,
  type Block,
  type Operation,
  type Program,
  type Statement,
  type Value,
} from './nodes.js';

function fitsSignature({ op, type, operands: [first, ...others] }: Operation): boolean {
  const { first: accepted, rest, result } = SIGNATURES[op];
  return (
    accepted.includes(first.type) &&
    others.length === rest.length &&
    rest.every((slot, position) =>
      slot === 'literal'
        ? literalOf(others[position]) !== undefined
        : others[position].type === resolveSlot(slot, first.type),
    ) &&
    (typeof result === 'string' ? type === resolveSlot(result, first.type) : result.includes(type))
  );
}

function isWellTyped(statement: Statement): boolean {
  switch (statement.kind) {
    case 'operation':
      return fitsSignature(statement);
    case 'effect':
      return statement.operands.every(({ type }) => type === 'int');
    case 'branch':
      return statement.condition.type === 'int';
    case 'loop':
      return (
        statement.end.type === 'int' &&
        statement.carried.every(
          ({ variable, initial, next }) => initial.type === variable.type && next.type === variable.type,
        )
      );
    default:
      return statement.base.type === 'int' && (statement.count?.type ?? 'int') === 'int';
  }
}

/** Throws unless every statement is well typed and reads only values in scope. A failure is a fault in a kernel. */
export function verify(program: Program): void {
  const inScope = new Set<Value>(program.parameters);

  function fail(statement: Statement, fault: string): never {
    const name = statement.kind === 'operation' ? statement.op : statement.kind;
    const types = inputsOf(statement).map(({ type }) => type);
    throw new Error(`kernel ${program.name}: ${name}(${types.join(', ')}) ${fault}`);
  }

  function checkScope(statement: Statement, values: readonly Value[]): void {
    if (!values.every((value) => value.kind === 'constant' || inScope.has(value)))
      fail(statement, 'reads a value out of scope');
  }

  function checkBlock(block: Block, atEnd?: () => void): void {
    const defined: Value[] = [];
    const define = (value: Value): void => {
      defined.push(value);
      inScope.add(value);
    };
    for (const statement of block) {
      if (!isWellTyped(statement)) fail(statement, 'is ill-typed');
      checkScope(statement, inputsOf(statement));
      if ('type' in statement) define(statement);
      if (statement.kind === 'branch') [statement.taken, statement.otherwise].forEach((inner) => checkBlock(inner));
      if (statement.kind === 'loop') {
        statement.carried.forEach(({ variable }) => define(variable));
        checkBlock(statement.body, () =>
          checkScope(
            statement,
            statement.carried.map(({ next }) => next),
          ),
        );
      }
    }
    atEnd?.();
    defined.forEach((value) => inScope.delete(value));
  }

  checkBlock(program.body);
}
