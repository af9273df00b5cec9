"use strict";
// Write a listener's answers as a one-line code. listening/codes.py reads it, and gives its layout.
function answerCode({ version, page, participant, finished, choices }, trials) {
  const bigEndian = (number, nBytes) =>
    Array.from({ length: nBytes }, (_, i) => (number >>> (8 * (nBytes - 1 - i))) & 0xff);
  const sides = choices.map((choice, i) => trials[i].words.indexOf(choice.word));
  const seconds = Math.round(choices.reduce((sum, choice) => sum + choice.seconds, 0));
  const id = new TextEncoder().encode(participant);
  const bytes = [
    ...page.match(/../g).map((digits) => parseInt(digits, 16)),
    ...bigEndian(Math.floor(Date.parse(finished) / 1000), 4),
    ...bigEndian(Math.min(seconds, 0xffff), 2),
    ...bigEndian(sides.length, 2),
    ...bigEndian(id.length, 2),
    ...bitGroups(sides.join(""), 8),
    ...id,
  ];
  bytes.push(...bigEndian(crc32(bytes), 4));
  const bits = bytes.map((byte) => byte.toString(2).padStart(8, "0")).join("");
  const digits = bitGroups(bits, 5).map((digit) => "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[digit]);
  return `DALT${version}-${digits.join("")}`;
}

// Cut a string of 0s and 1s into numbers of `size` bits each, filling the last with zeros.
function bitGroups(bits, size) {
  const groups = bits.match(new RegExp(`.{1,${size}}`, "g"));
  return groups.map((group) => parseInt(group.padEnd(size, "0"), 2));
}

// The CRC-32 checksum, as zlib computes it. Browsers have none built in.
function crc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0xedb88320 : crc >>> 1;
  }
  return ~crc;
}
