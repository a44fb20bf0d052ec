/** Waiting for a GPU costs more than much of the work, so a timed call queues the work so many times and waits once. */
export const BATCH = 32;
