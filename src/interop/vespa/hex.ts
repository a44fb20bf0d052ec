/** Cells as the hex digits of their big-endian bits. */
import { launch } from '../../backends/launch.js';
import { temporaryStorage, withTemporaries } from '../../backends/memory.js';
import { bytesIn, spanOf } from '../../core/buffers.js';
import { show } from '../../core/errors.js';
import { nodeProcess } from '../../core/host.js';
import { times } from '../../core/numbers.js';
import { fromHexJob, toHexJob } from '../../kernels/movement/transcoding.js';
import { allocate } from '../../ops/buffers.js';
import { wrap, type Tensor } from '../../tensor/tensor.js';
import { checkLimit, malformed } from './limits.js';
import { bytesOfCells } from './tensor.js';
import type { CellType } from './type.js';

const decoder = new TextDecoder();
const encoder = new TextEncoder();
const status = new Uint8Array(new ArrayBuffer(1));
const fault = spanOf(status)!;

/** The digits of each of so many equal blocks. */
export function toHex(operation: string, values: Tensor, cell: CellType, blocks: number): string[] {
  if (blocks === 0) return [];
  checkLimit(operation, 'hex digits', 2 * values.byteLength);
  const cells = bytesOfCells(operation, values);
  const text = withTemporaries(() => {
    const digits = temporaryStorage(operation, 2 * cells.byteLength);
    launch(operation, toHexJob(cells, digits, cell.bytes));
    // Node copies Latin-1 a quarter faster than it checks UTF-8.
    if (nodeProcess) return Buffer.from(digits.buffer, digits.byteOffset, digits.byteLength).toString('latin1');
    return decoder.decode(bytesIn(digits));
  });
  const length = text.length / blocks;
  return times(blocks, (block) => text.slice(block * length, (block + 1) * length));
}

/** Reads blocks whose lengths the caller has checked: together they have the digits of the shape. */
export function fromHex(
  operation: string,
  blocks: readonly string[],
  cell: CellType,
  shape: readonly number[],
): Tensor {
  const length = blocks.length * blocks[0].length;
  checkLimit(operation, 'hex digits', length);
  const view = allocate(operation, { format: cell.format, shape });
  const valid = withTemporaries(() => {
    const digits = temporaryStorage(operation, length);
    // Anything but ASCII takes more bytes than there are.
    if (encoder.encodeInto(blocks.join(''), bytesIn(digits)).read < length) return false;
    status[0] = 0;
    launch(operation, fromHexJob(digits, view.storage, cell.bytes, fault));
    return status[0] === 0;
  });
  if (!valid) {
    const NO_DIGIT = /[^0-9a-fA-F]/u;
    const block = blocks.find((each) => NO_DIGIT.test(each))!;
    const { 0: character, index } = NO_DIGIT.exec(block)!;
    throw malformed(operation, `${show(block)} has ${show(character)} at position ${index}, which is not a hex digit`);
  }
  return wrap(view);
}
