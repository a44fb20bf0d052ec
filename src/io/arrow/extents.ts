/** flechette trusts a batch's lengths and offsets. Damaged ones would give wrong values, or lists too long for the heap. */
import * as arrow from '@uwdata/flechette/src/index.js';

const { Type } = arrow;

/** Where the last item of any row ends, among the bytes or the child's values. */
function extentOf({ length, offsets, sizes }: arrow.Batch<unknown>): number {
  let extent = 0;
  for (let row = 0; row < length; row++) {
    const start = Number(offsets[row]);
    const end = sizes ? start + Number(sizes[row]) : Number(offsets[row + 1]);
    if (!(start >= 0 && end >= start)) return Infinity;
    extent = Math.max(extent, end);
  }
  return extent;
}

function isWhole(batch: arrow.Batch<unknown>): boolean {
  const { type, length, nullCount, validity, values, offsets, children = [] } = batch;
  if (type.typeId === Type.Null || type.typeId === Type.Union) return true;
  if (nullCount > 0 && 8 * validity?.length < length) return false;
  const stride = 'stride' in type ? type.stride : type.typeId === Type.Bool ? 1 / 8 : 1;
  const extent = offsets ? extentOf(batch) : type.typeId === Type.RunEndEncoded ? 0 : length * stride;
  return (
    stride >= 0 &&
    [...children, ...(values ? [values] : [])].every((part) => part.length >= extent) &&
    children.every(isWhole)
  );
}

export function checkExtents({ data }: arrow.Column<unknown>): void {
  if (!data.every(isWhole)) throw new Error('a column runs past its buffers');
}
