import assert from 'node:assert/strict';
import { it } from 'node:test';
import { useBackend } from '../../src/backends/runtime.js';
import type { Format } from '../../src/formats/format.js';
import { decode, round, type Scalar } from '../../src/formats/reference.js';
import { defaultRule, ROUNDINGS, type RoundingRule } from '../../src/formats/rounding.js';
import { measureLoss } from '../../src/tensor/statistics.js';
import { availableBackends } from '../support/backends.js';
import { assertCodes, FORMATS, fromCodes, named, roundedCodes } from '../support/codes.js';
import { allCodes, centresOf, probes } from '../support/probes.js';
import { seeded } from '../support/random.js';

const backends = availableBackends('conversions');
const SEED = 2 ** 40 + 7;
const RULES = ROUNDINGS.flatMap((rounding) =>
  (['nonfinite', 'saturate'] as const).map((overflow) => ({ rounding, overflow })),
);

function check(source: Format, codes: readonly Scalar[], target: Format, ...rules: RoundingRule[]) {
  const values = codes.map((code) => decode(code, source));
  const input = fromCodes(source, codes);
  for (const rule of rules) {
    const expected = roundedCodes(values, target, rule, SEED);
    for (const backend of backends) {
      useBackend(backend);
      assertCodes(
        input.to(target.name, { ...rule, seed: SEED }),
        expected,
        (at) =>
          `${backend.name}: ${values[at]} from ${source.name} to ${target.name}, ${rule.rounding}, ${rule.overflow}`,
      );
    }
  }
}

for (const target of FORMATS) {
  const centres = centresOf(target);

  it(`to ${target.name}: every midpoint and its neighbours, from float32 and float64, by every rule`, () => {
    const rules = target.kind === 'float' ? RULES : RULES.filter(({ overflow }) => overflow === 'saturate');
    for (const source of ['float32', 'float64'].map(named)) check(source, probes(source, centres), target, ...rules);
  });

  it(`to ${target.name}: from wide integers and wide custom floats`, () => {
    const random = seeded(target.name.length);
    for (const source of FORMATS.filter(({ storageBits, name }) => storageBits > 16 && !/^float(32|64)$/.test(name))) {
      const rules =
        source.name === 'int64' && target.kind === 'float'
          ? RULES.filter((_, at) => at % 2 === 0)
          : [defaultRule(target)];
      check(source, probes(source, centres), target, ...rules, random.pick(RULES));
    }
  });

  it(`to ${target.name}: every code of every format up to 16 bits`, () => {
    const random = seeded(FORMATS.indexOf(target));
    for (const source of FORMATS.filter(({ storageBits }) => storageBits <= 16)) {
      check(source, allCodes(source), target, random.integer(0, 1) ? defaultRule(target) : random.pick(RULES));
    }
  });

  it(`to ${target.name}: throws on, and counts, just the values that the reference does`, () => {
    const random = seeded(FORMATS.indexOf(target));
    const source = named(random.pick(['float32', 'float32', 'float64', 'bfloat16', 'int32']));
    const rule = { rounding: random.pick(ROUNDINGS.slice(0, 5)), overflow: 'throw' } as const;
    const codes = probes(source, centres);
    const cases = codes.map((code) => {
      const before = decode(code, source);
      const { value, refused } = round(before, target, rule);
      return { code, before: Number(before), after: Number(value), refused };
    });
    const accepted = cases.filter(({ refused }) => !refused).map(({ code }) => code);
    const refused = cases.filter((each) => each.refused);
    const count = (test: (each: (typeof cases)[0]) => boolean) =>
      cases.filter((each) => Number.isFinite(each.before) && test(each)).length;
    const errors = cases.map(({ before, after }) => Math.abs(after - before)).filter(Number.isFinite);
    const loss = {
      overflowed: count((each) => each.refused),
      becameZero: count(({ before, after }) => before !== 0 && after === 0),
      becameNonFinite: count(({ after }) => !Number.isFinite(after)),
      largestError: errors.reduce((largest, error) => Math.max(largest, error)),
    };
    check(source, accepted, target, rule);
    for (const backend of backends) {
      useBackend(backend);
      for (const { code } of [
        ...refused.slice(0, 20),
        ...refused.filter(({ before }) => !Number.isFinite(before)).slice(0, 20),
      ]) {
        const input = fromCodes(source, [...accepted.slice(0, 2), code, code]);
        assert.throws(() => input.to(target.name, rule), { code: 'OVERFLOW', message: /at index \[2\]/ });
      }
      const { overflowed, becameZero, becameNonFinite, largestError } = measureLoss(
        fromCodes(source, codes),
        target.name,
        rule,
      );
      assert.deepEqual({ overflowed, becameZero, becameNonFinite, largestError }, loss, backend.name);
    }
  });
}
