/** Stands in for `index.ts` in a bundle for the browser, which has no use for the generators of machine code. */

function refuse(): never {
  throw new Error('machine code is generated only for Node.js 20.19 or later, and this bundle is for a browser');
}

export { refuse as createNativeBackend, refuse as fastestNativeName };
