/**
 * IEEE float32 arithmetic in integer code, on bits. WGSL's own may flush subnormals, round either way, regroup, and
 * divide to within 2.5 ulp. These round to nearest even, as a CPU does.
 */
export const EXACT_FLOATS = `
const SIGN = 0x80000000u;
const INF = 0x7f800000u;
const NAN = 0x7fc00000u;

// A shift that leaves the lowest bit set if it drops any.
fn shiftSticky(x: u32, count: u32) -> u32 {
  let shift = min(count, 31u);
  return (x >> shift) | u32((x & ((1u << shift) - 1u)) != 0u);
}

// The float nearest to significand * 2^(exponent - 157), for a significand under 2^31.
fn nearestFloat(sign: u32, exponent: i32, significand: u32) -> u32 {
  let lead = countLeadingZeros(significand) - 1u;
  let field = exponent - i32(lead);
  let bits = shiftSticky(significand << lead, u32(max(1 - field, 0)));
  let code = (u32(clamp(field, 1, 255) - 1) << 23u) + ((bits + 0x3fu + ((bits >> 7u) & 1u)) >> 7u);
  return sign | select(min(code, INF), 0u, significand == 0u);
}

// A magnitude is significand * 2^(exponent - 150).
struct Parts { significand: u32, exponent: i32 }

fn partsOf(magnitude: u32) -> Parts {
  let field = max(magnitude >> 23u, 1u);
  return Parts(magnitude - ((field - 1u) << 23u), i32(field));
}

fn normalPartsOf(magnitude: u32) -> Parts {
  let parts = partsOf(magnitude);
  let lead = countLeadingZeros(parts.significand) - 8u;
  return Parts(parts.significand << lead, parts.exponent - i32(lead));
}

fn exactAdd(a: u32, b: u32) -> u32 {
  let swap = (a & ~SIGN) < (b & ~SIGN);
  let large = select(a, b, swap);
  let x = partsOf(large & ~SIGN);
  let y = partsOf(select(b, a, swap) & ~SIGN);
  let aligned = shiftSticky(y.significand << 6u, u32(x.exponent - y.exponent));
  let sum = (x.significand << 6u) + select(aligned, 0u - aligned, (a ^ b) >= SIGN);
  let finite = nearestFloat(select(large, a & b, sum == 0u) & SIGN, x.exponent + 1, sum);
  return select(finite, select(large, NAN, (a ^ b) == SIGN), (large & ~SIGN) >= INF);
}

fn exactMul(a: u32, b: u32) -> u32 {
  let x = normalPartsOf(a & ~SIGN);
  let y = normalPartsOf(b & ~SIGN);
  let high = vec2u(x.significand, y.significand) >> vec2u(12u);
  let low = vec2u(x.significand, y.significand) & vec2u(0xfffu);
  let bottom = low.x * low.y;
  let middle = high.x * low.y + low.x * high.y + (bottom >> 12u);
  let product = (((high.x * high.y) << 7u) + shiftSticky(middle, 5u)) | u32((bottom & 0xfffu) != 0u);
  let sign = (a ^ b) & SIGN;
  let finite = nearestFloat(sign, x.exponent + y.exponent - 126, product);
  let larger = max(a & ~SIGN, b & ~SIGN);
  return select(finite, select(sign | larger, NAN, min(a & ~SIGN, b & ~SIGN) == 0u), larger >= INF);
}

fn exactDiv(a: u32, b: u32) -> u32 {
  let top = a & ~SIGN;
  let bottom = b & ~SIGN;
  let x = normalPartsOf(top);
  let y = normalPartsOf(bottom);
  var quotient = 0u;
  var rest = x.significand;
  for (var step = 0; step < 4; step++) {
    let digit = (rest << 7u) / y.significand;
    quotient = (quotient << 7u) + digit;
    rest = (rest << 7u) - digit * y.significand;
  }
  var result = nearestFloat(0u, x.exponent - y.exponent + 128, (quotient << 1u) | u32(rest != 0u));
  result = select(select(result, 0u, bottom == INF), INF, (top == INF) | (bottom == 0u));
  let invalid = (max(top, bottom) > INF) | ((top == bottom) & ((top == 0u) | (top == INF)));
  return select(result | ((a ^ b) & SIGN), NAN, invalid);
}

fn exactSqrt(a: u32) -> u32 {
  let x = normalPartsOf(a & ~SIGN);
  let odd = x.exponent & 1;
  var digits = x.significand << u32(6 + odd);
  var root = 0u;
  var rest = 0u;
  for (var step = 0; step < 27; step++) {
    rest = (rest << 2u) | (digits >> 30u);
    digits <<= 2u;
    let trial = (root << 2u) | 1u;
    let fits = trial <= rest;
    rest -= select(0u, trial, fits);
    root = (root << 1u) | u32(fits);
  }
  let finite = nearestFloat(a & SIGN, (x.exponent - odd) / 2 + 67, (root << 1u) | u32(rest != 0u));
  return select(finite, select(NAN, INF, a == INF), (a >= INF) & (a != SIGN));
}

fn exactFromInteger(a: u32) -> u32 {
  let magnitude = u32(abs(i32(a)));
  return nearestFloat(a & SIGN, 157 + i32(magnitude >> 31u), magnitude >> (magnitude >> 31u));
}
`;
