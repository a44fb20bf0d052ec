import { openPeer } from './peer.js';

export const torch = openPeer('with_torch');
