// Files that the tests make for themselves.

import { crc32, deflateSync } from "node:zlib";

/** Of one colour. */
export function png(width, height, shade = 0) {
  const word = (number) => Buffer.from(new Uint32Array([number]).buffer).reverse();
  const chunk = (type, ...parts) => {
    const body = Buffer.concat([Buffer.from(type), ...parts]);
    return Buffer.concat([word(body.length - 4), body, word(crc32(body))]);
  };
  const line = Buffer.concat([Buffer.alloc(1), Buffer.alloc(3 * width, Buffer.from([shade, 120, 160]))]);
  return Buffer.concat([
    Buffer.from("\x89PNG\r\n\x1a\n", "latin1"),
    chunk("IHDR", word(width), word(height), Buffer.from([8, 2, 0, 0, 0])),
    chunk("IDAT", deflateSync(Buffer.alloc(line.length * height, line))),
    chunk("IEND"),
  ]);
}

/** A few frames of 64 by 48, which a browser's page records. */
export async function webm(page) {
  const bytes = await page.evaluate(async () => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 64, height: 48 });
    const [pen, parts] = [canvas.getContext("2d"), []];
    const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm;codecs=vp8" });
    recorder.ondataavailable = ({ data }) => data.size && parts.push(data);
    recorder.start(20);
    for (let frame = 0; parts.length < 3; frame++) {
      pen.fillStyle = `hsl(${frame * 20} 80% 50%)`;
      pen.fillRect(0, 0, 64, 48);
      await new Promise(requestAnimationFrame);
    }
    await new Promise((resolve) => ((recorder.onstop = resolve), recorder.stop()));
    return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
  });
  return Buffer.from(bytes);
}

/** The names in a zip's central directory. */
export function zipNames(zip) {
  const names = [];
  for (let at = zip.indexOf("PK\x01\x02"); at >= 0; at = zip.indexOf("PK\x01\x02", at + 46)) {
    names.push(zip.toString("utf8", at + 46, at + 46 + zip.readUInt16LE(at + 28)));
  }
  return names;
}
