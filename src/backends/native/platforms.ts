/** The systems and processors that native code is generated for. */
import { nodeProcess } from '../../core/host.js';
import { ARM64 } from './arm64/architecture.js';
import type { Architecture } from './isa.js';
import { openFfi, type Ffi } from './os/ffi.js';
import { Linux, MacOs } from './os/posix.js';
import type { System } from './os/system.js';
import { Windows } from './os/windows.js';
import { X64 } from './x64/architecture.js';

export interface Platform {
  /** Node's names for the system and the processor. */
  readonly name: string;
  readonly architecture: Architecture;
  /** Whether our tests have never run on it, so that a fault there could end the process. */
  readonly isUnproven?: boolean;
  systemOver(ffi: Ffi): System;
}

const PLATFORMS: readonly Platform[] = [
  { name: 'linux-x64', architecture: X64, systemOver: (ffi) => new Linux(ffi, false) },
  { name: 'linux-arm64', architecture: ARM64, systemOver: (ffi) => new Linux(ffi, true) },
  { name: 'win32-x64', architecture: X64, systemOver: (ffi) => new Windows(ffi) },
  { name: 'darwin-x64', architecture: X64, systemOver: (ffi) => new MacOs(ffi), isUnproven: true },
  { name: 'darwin-arm64', architecture: ARM64, systemOver: (ffi) => new MacOs(ffi), isUnproven: true },
];

/** Throws the reason why there is none. */
export function presentPlatform(): Platform {
  if (!nodeProcess) throw new Error('machine code is generated only for Node.js 20.19 or later');
  const name = `${nodeProcess.platform}-${nodeProcess.arch}`;
  const platform = PLATFORMS.find((each) => each.name === name);
  if (platform) return platform;
  throw new Error(
    `machine code is generated for ${PLATFORMS.map((each) => each.name).join(', ')}, and not for ${name}`,
  );
}

export function openSystem(asked = true): System {
  return presentPlatform().systemOver(openFfi(asked));
}
