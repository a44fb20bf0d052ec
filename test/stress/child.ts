/** The process in which rounds run. It answers each request of `supervise` with one message. */
import { inspect } from 'node:util';
import { seeded } from '../support/random.js';
import { threefry } from '../support/threefry.js';
import { memoryHeld, scribbleOnUnusedMemory } from './memory.js';
import { attending } from './scenarios/attending.js';
import { buffers } from './scenarios/buffers.js';
import { conversions } from './scenarios/conversions.js';
import { donating } from './scenarios/donating.js';
import { exactPrograms } from './scenarios/exact-programs.js';
import { farRows, hugePasses } from './scenarios/huge.js';
import { indexing } from './scenarios/indexing.js';
import { operations } from './scenarios/operations.js';
import { packedPrograms } from './scenarios/packed-programs.js';
import { products, quantizedProducts } from './scenarios/products.js';
import { floatPrograms } from './scenarios/programs.js';
import { quantizing } from './scenarios/quantizing.js';
import { searching } from './scenarios/searching.js';
import { shapes } from './scenarios/shapes.js';
import { workers } from './scenarios/workers.js';

const SCENARIOS = {
  ...{ operations, conversions, products, floatPrograms, exactPrograms },
  ...{ quantizing, quantizedProducts, searching, packedPrograms },
  ...{ attending, donating, indexing },
  ...{ buffers, workers, shapes, farRows, hugePasses },
};

export interface Request {
  readonly seed: number;
  readonly round: number;
  readonly scenario: string;
  readonly measures: boolean;
}

export interface Answer {
  readonly fault?: string;
  readonly memory?: ReturnType<typeof memoryHeld>;
}

async function answer({ seed, round, scenario, measures }: Request): Promise<Answer> {
  try {
    await SCENARIOS[scenario](seeded(threefry(seed, round)[0]));
  } catch (error) {
    return { fault: inspect(error, { depth: 2, maxArrayLength: 10, maxStringLength: 500 }) };
  }
  return { memory: measures ? memoryHeld() : undefined };
}

scribbleOnUnusedMemory();
process.on('message', async (request: Request) => process.send!(await answer(request)));
