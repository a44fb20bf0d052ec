/** Assertions on both sides of each rule, so that the stand-ins can be held to Node's own. */
import assert from 'node:assert/strict';

const error = Object.assign(new RangeError('too far'), { code: 'FAR' });
const throwing = () => {
  throw error;
};

const VALUES = [
  ...[0, -0, NaN, 0n, '0', null, undefined, [], [undefined], [0], [-0], [[1]], [[2]], {}, { a: undefined }, { b: 1 }],
  ...[Float32Array.of(0), Float32Array.of(-0), Float32Array.of(0, 0), Int32Array.of(0), new Set([1]), new Set([2])],
  ...[new Map([[1, [1]]]), new Map([[1, [2]]]), new Map()],
];
const EXPECTED = [
  /far/,
  /near/,
  RangeError,
  TypeError,
  { code: 'FAR' },
  { code: 'NEAR' },
  { message: /near/ },
  () => false,
];

/** Whether each passes. */
export function verdicts(): Promise<boolean[]> {
  const assertions = [
    ...(['equal', 'notEqual', 'deepEqual', 'notDeepEqual'] as const).flatMap((name) =>
      VALUES.flatMap((left) => VALUES.map((right) => () => assert[name](left, structuredClone(right)))),
    ),
    ...VALUES.map((value) => () => assert.ok(value, 'is false')),
    ...[/a/, /b/].flatMap((pattern) => [() => assert.match('a', pattern), () => assert.doesNotMatch('a', pattern)]),
    ...EXPECTED.flatMap((expected) => [
      () => assert.throws(throwing, expected),
      () => assert.rejects(async () => throwing(), expected),
    ]),
    () => assert.throws(() => {}),
    () => assert.rejects(Promise.resolve()),
    () => assert.fail(),
  ];
  return Promise.all(
    assertions.map((assertion) =>
      Promise.resolve()
        .then(assertion)
        .then(
          () => true,
          () => false,
        ),
    ),
  );
}
