/** The general registers of x86-64. */
import { sized, type RegisterOperand } from '../instruction.js';

export const [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15] = Array.from(
  { length: 16 },
  (_, number) => sized({ bank: 'general', number }, 8),
);

export function low32(operand: RegisterOperand): RegisterOperand {
  return sized(operand.register, 4);
}
