/** Times a row's entrants in turns, so that the machine's drift falls on all of them alike. */
import { median } from 'simple-statistics';
import type { Demand } from './peak.js';

export interface Settings {
  readonly backend: string;
  readonly threads: number;
  /** In place of each row's own number. */
  readonly rounds?: number;
  /** Leaves out the peers that no target depends on. */
  readonly targetsOnly: boolean;
  /** For inputs and outputs. It is emptied after each row. */
  readonly folder: string;
}

/** For a search that is not exact, and for a quantised model. */
interface Accuracy {
  readonly recall?: number;
  readonly rowBytes?: number;
  /** The KL divergence from the original, on each text. */
  readonly divergences?: readonly number[];
  readonly fileBytes?: number;
}

/** One library, ready to do a row's work, with its result checked. */
export interface Entrant extends Accuracy {
  readonly name: string;
  readonly firstMs?: number;
  /** The time of one call, as a short round finds it. The cores are idle again when it resolves. */
  round(): Promise<{ ms: number; peakBytes?: number }>;
}

export interface Timing extends Accuracy {
  readonly name: string;
  readonly ms: number;
  readonly firstMs?: number;
  readonly peakBytes?: number;
}

export interface Contest {
  /** demitensor comes first. */
  readonly entrants: readonly Entrant[];
  /** Our speed in the work's own unit. */
  rate?(ms: number): string;
  readonly demand?: Demand;
}

export interface Target {
  /** It is held against the fastest of these peers. */
  readonly against: readonly string[];
  readonly text: string;
  /** Where it is a least ratio of speeds. */
  readonly speed?: number;
  meets(ours: Timing, peer: Timing): boolean;
}

export function faster(speed: number, against: readonly string[]): Target {
  return { against, speed, text: `${speed}x`, meets: (ours, peer) => peer.ms / ours.ms >= speed };
}

export interface Row {
  readonly name: string;
  readonly rounds: number;
  readonly targets: readonly Target[];
  /** Whether it is about vector code, and its targets' peers can be held to AVX2. */
  readonly runsOnAvx2?: boolean;
  prepare(settings: Settings): Promise<Contest>;
}

export interface Result {
  readonly row: Row;
  readonly ours: Timing;
  /** Fastest first. */
  readonly peers: readonly Timing[];
  readonly rate?: string;
  readonly demand?: Demand;
  /** The same row again, with all contenders held to AVX2. */
  readonly onAvx2?: Result;
}

export function judgeOf({ peers }: Result, { against }: Target): Timing {
  return peers.find(({ name }) => against.includes(name))!;
}

export async function measure(row: Row, settings: Settings): Promise<Result> {
  const { entrants, rate, demand } = await row.prepare(settings);
  const samples = entrants.map((): Awaited<ReturnType<Entrant['round']>>[] => []);
  for (let round = 0; round < (settings.rounds ?? row.rounds); round++) {
    for (let turn = 0; turn < entrants.length; turn++) {
      const position = (round + turn) % entrants.length;
      samples[position].push(await entrants[position].round());
    }
  }
  const [ours, ...peers] = entrants.map(
    ({ name, firstMs, recall, rowBytes, divergences, fileBytes }, position): Timing => {
      const ms = median(samples[position].map((sample) => sample.ms));
      const peakBytes = Math.max(...samples[position].map((sample) => sample.peakBytes ?? 0)) || undefined;
      return { name, ms, firstMs, peakBytes, recall, rowBytes, divergences, fileBytes };
    },
  );
  return { row, ours, peers: peers.sort((left, right) => left.ms - right.ms), rate: rate?.(ours.ms), demand };
}
