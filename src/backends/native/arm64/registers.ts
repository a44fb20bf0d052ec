/** The general registers of AArch64. x18 belongs to the system. */
import { sized, type RegisterOperand } from '../instruction.js';

export const x = (number: number): RegisterOperand => sized({ bank: 'general', number }, 8);

/** Never allocated, so that an address or an immediate that does not fit its instruction can be built in them. */
export const [x16, x17] = [16, 17].map(x);
export const [fp, lr] = [29, 30].map(x);
/** An instruction takes 31 for one or the other. */
export const [sp, xzr] = [31, 31].map(x);
