/** The build keeps this in a file of its own, which bundlers for the browser replace by `absent.ts`. */
export { createNativeBackend, fastestNativeName } from './backend.js';
