/** Stands in for Node's globals in the files of test/. The library does not see these. */

const fromLatin1 = (text: string) => Uint8Array.from(text, (letter) => letter.charCodeAt(0));

const DECODERS = {
  utf8: (text: string) => new TextEncoder().encode(text),
  latin1: fromLatin1,
  hex: (text: string) => Uint8Array.fromHex(text),
  utf16le: (text: string) => new Uint8Array(Uint16Array.from(text, (unit) => unit.charCodeAt(0)).buffer),
};

const ENCODERS = {
  utf8: (bytes: Uint8Array) => new TextDecoder().decode(bytes),
  latin1: (bytes: Uint8Array) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''),
  hex: (bytes: Uint8Array) => bytes.toHex(),
  base64: (bytes: Uint8Array) => bytes.toBase64(),
};

export class Buffer extends Uint8Array {
  static from(source, ...rest) {
    if (typeof source === 'string') return new Buffer(DECODERS[rest[0] ?? 'utf8'](source));
    return new Buffer(source, ...rest);
  }

  static alloc = (length: number, byte = 0) => new Buffer(length).fill(byte);
  static isBuffer = (value: unknown) => value instanceof Buffer;

  static concat(parts: Uint8Array[], size = parts.reduce((total, { length }) => total + length, 0)) {
    const whole = new Buffer(size);
    parts.reduce((at, part) => (whole.set(part, at), at + part.length), 0);
    return whole;
  }

  static compare(left: Uint8Array, right: Uint8Array) {
    let at = 0;
    while (at < left.length && left[at] === right[at]) at++;
    return Math.sign((left[at] ?? -1) - (right[at] ?? -1));
  }

  equals(other: Uint8Array) {
    return Buffer.compare(this, other) === 0;
  }

  toString(encoding = 'utf8', start?: number, end?: number) {
    return ENCODERS[encoding](this.subarray(start, end));
  }

  indexOf(sought) {
    return typeof sought === 'string' ? this.toString('latin1').indexOf(sought) : super.indexOf(sought);
  }

  includes(sought) {
    return this.indexOf(sought instanceof Buffer ? sought.toString('latin1') : sought) >= 0;
  }

  #swap(width: number) {
    for (let at = 0; at < this.length; at += width) this.subarray(at, at + width).reverse();
  }

  swap16() {
    this.#swap(2);
  }

  swap32() {
    this.#swap(4);
  }

  swap64() {
    this.#swap(8);
  }

  readBigUInt64LE(at = 0) {
    return new DataView(this.buffer, this.byteOffset).getBigUint64(at, true);
  }

  writeUInt32LE(value: number, at = 0) {
    new DataView(this.buffer, this.byteOffset).setUint32(at, value, true);
  }
}

/** A test that throws this is skipped. */
export class Unavailable extends Error {}

export const nodeOnly = (name: string) =>
  function () {
    throw new Unavailable(name);
  };

/** A page has it only if it is isolated. */
export const SharedArrayBuffer = globalThis.SharedArrayBuffer ?? nodeOnly('SharedArrayBuffer');

export const process = { env: {}, memoryUsage: nodeOnly('memoryUsage') };
