export { openMpi, type MpiGroup } from './open.js';
