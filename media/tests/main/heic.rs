//! Writes HEIC: a grid of tiles, each of which is one HEVC block of uncompressed (PCM) samples.

use tidemark_testbed::photos::{Picture, boxed, words};

const TILE: u32 = 32;
const GRID: u16 = 1;
const EXIF: u16 = 2;
const FIRST_TILE: u16 = 3;

/// The properties that turn a picture as this Exif orientation does.
pub(crate) fn turns(orientation: u8) -> Vec<Vec<u8>> {
    let rotate = |quarters_anticlockwise| boxed(b"irot", &[&[quarters_anticlockwise]]);
    let (top_for_bottom, left_for_right) = (boxed(b"imir", &[&[0]]), boxed(b"imir", &[&[1]]));
    match orientation {
        2 => vec![left_for_right],
        3 => vec![rotate(2)],
        4 => vec![top_for_bottom],
        5 => vec![rotate(3), left_for_right],
        6 => vec![rotate(3)],
        7 => vec![rotate(3), top_for_bottom],
        8 => vec![rotate(1)],
        _ => Vec::new(),
    }
}

pub(crate) fn file(picture: &Picture, turns: &[Vec<u8>], exif: &[u8]) -> Vec<u8> {
    let (columns, rows) = (picture.width.div_ceil(TILE), picture.height.div_ceil(TILE));
    let size = shorts([picture.width as u16, picture.height as u16]);
    let mut items = vec![
        (b"grid", [&[0, 0, rows as u8 - 1, columns as u8 - 1], &size[..]].concat()),
        (b"Exif", [b"\0\0\0\x06Exif\0\0", exif].concat()),
    ];
    let corners = (0..rows).flat_map(|row| (0..columns).map(move |column| (column, row)));
    items.extend(corners.map(|(column, row)| (b"hvc1", tile(picture, column * TILE, row * TILE))));
    let count = shorts([items.len() as u16]);
    let tiles = FIRST_TILE..=items.len() as u16;

    // The data comes before `meta`, so that its offsets are known.
    let brands = boxed(b"ftyp", &[b"heic\0\0\0\0mif1heic"]);
    let (mut data, mut infos, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for (id, (kind, bytes)) in (GRID..).zip(&items) {
        infos.extend(boxed(b"infe", &[&[2, 0, 0, 0], &shorts([id, 0]), *kind, &[0]]));
        places.extend(shorts([id, 0, 1]));
        places.extend(words(&[(brands.len() + 8 + data.len()) as u32, bytes.len() as u32]));
        data.extend(bytes);
    }
    let parts = shorts([GRID, tiles.len() as u16].into_iter().chain(tiles.clone()));
    let (parts, tags) = (boxed(b"dimg", &[&parts]), boxed(b"cdsc", &[&shorts([EXIF, 1, GRID])]));
    let meta = [
        boxed(b"hdlr", &[&[0; 8], b"pict", &[0; 13]]),
        boxed(b"pitm", &[&[0; 4], &shorts([GRID])]),
        boxed(b"iinf", &[&[0; 4], &count, &infos]),
        boxed(b"iref", &[&[0; 4], &parts, &tags]),
        properties(picture, turns, &Vec::from_iter(tiles)),
        boxed(b"iloc", &[&[0, 0, 0, 0, 0x44, 0], &count, &places]),
    ];
    [brands, boxed(b"mdat", &[&data]), boxed(b"meta", &[&[0; 4], &meta.concat()])].concat()
}

fn properties(picture: &Picture, turns: &[Vec<u8>], tiles: &[u16]) -> Vec<u8> {
    const ESSENTIAL: u8 = 0x80;
    let extent = |width, height| boxed(b"ispe", &[&words(&[0, width, height])]);
    let sizes = [extent(TILE, TILE), extent(picture.width, picture.height)].concat();
    let list = boxed(b"ipco", &[&configuration(), &sizes, &turns.concat()]);
    let mut owners = [shorts([GRID]), vec![1 + turns.len() as u8, 3]].concat();
    owners.extend((4..).take(turns.len()).map(|number: u8| ESSENTIAL | number));
    for &tile in tiles {
        owners.extend([shorts([tile]), vec![2, ESSENTIAL | 1, 2]].concat());
    }
    boxed(b"iprp", &[&list, &boxed(b"ipma", &[&words(&[0, 1 + tiles.len() as u32]), &owners])])
}

fn configuration() -> Vec<u8> {
    // The Main profile, at level 1.
    const PROFILE: [u8; 12] = [1, 0x60, 0, 0, 0, 0x90, 0, 0, 0, 0, 0, 30];
    let video = [&[0x0c, 1, 0xff, 0xff], &PROFILE[..], &bits("1 e0 e0 e0 000000 e0 0 0")].concat();
    let sequence = [
        "e0 e1 e32 e32 0 e0 e0", // 4:2:0, 32 by 32, 8 bits
        "e0 1 e0 e0 e0",         // one picture at a time
        "e2 e0 e0 e3 e0 e0",     // blocks of 32
        "0 0 0",                 // no scaling lists, asymmetric blocks or offsets
        "1 0111 0111 e2 e0 1",   // PCM of 8 bits in such blocks, unfiltered
        "e0 0 0 0 0 0",
    ];
    let sequence = [&[1], &PROFILE[..], &bits(&sequence.join(" "))].concat();
    // Every option is off.
    let picture = bits("e0 e0 0 0 000 0 0 e0 e0 e0 0 0 0 e0 e0 0 0 0 0 0 0 0 0 0 0 e0 0 0");
    let sets = [(32, video), (33, sequence), (34, picture)].map(|(kind, payload)| {
        let unit = unit(kind, &payload);
        [vec![0x80 | kind], shorts([1, unit.len() as u16]), unit].concat()
    });
    let format = [0xf0, 0, 0xfc, 0xfd, 0xf8, 0xf8, 0, 0, 0x0f, sets.len() as u8];
    boxed(b"hvcC", &[&[1], &PROFILE, &format, &sets.concat()])
}

fn tile(picture: &Picture, left: u32, top: u32) -> Vec<u8> {
    // What the arithmetic coder makes of "one whole block, in PCM", and of "the slice ends".
    const PCM: [u8; 2] = [0x86, 0x80];
    const END: [u8; 2] = [0xfe, 0x80];
    let mut slice = [bits("1 0 e0 e2 e0"), PCM.to_vec()].concat();
    let planes = [
        (1, 0.0, [0.299, 0.587, 0.114]),
        (2, 128.0, [-0.169, -0.331, 0.5]),
        (2, 128.0, [0.5, -0.419, -0.081]),
    ];
    for (step, middle, weights) in planes {
        for y in (top..top + TILE).step_by(step).map(|y| y.min(picture.height - 1)) {
            for x in (left..left + TILE).step_by(step).map(|x| x.min(picture.width - 1)) {
                let pixel = picture.rgb[3 * (y * picture.width + x) as usize..].iter();
                let sum: f32 = pixel.zip(weights).map(|(&it, share)| f32::from(it) * share).sum();
                slice.push((middle + sum) as u8);
            }
        }
    }
    slice.extend(END);
    let unit = unit(19, &slice);
    [words(&[unit.len() as u32]), unit].concat()
}

/// A NAL unit, in which nothing may look like a start code.
fn unit(kind: u8, payload: &[u8]) -> Vec<u8> {
    let mut unit = vec![kind << 1, 1];
    for &byte in payload {
        if byte <= 3 && unit.ends_with(&[0, 0]) {
            unit.push(3);
        }
        unit.push(byte);
    }
    unit
}

/// Fields in binary, or after `e` a number to be Exp-Golomb coded. A stop bit follows them.
fn bits(fields: &str) -> Vec<u8> {
    let field = |field: &str| match field.strip_prefix('e') {
        Some(number) => {
            let code = format!("{:b}", number.parse::<u32>().unwrap() + 1);
            "0".repeat(code.len() - 1) + &code
        }
        None => field.to_owned(),
    };
    let bits = fields.split(' ').map(field).collect::<String>() + "1";
    let byte = |bits: &[u8]| bits.iter().zip((0..8).rev()).map(|(bit, at)| (bit & 1) << at).sum();
    bits.as_bytes().chunks(8).map(byte).collect()
}

fn shorts(numbers: impl IntoIterator<Item = u16>) -> Vec<u8> {
    numbers.into_iter().flat_map(u16::to_be_bytes).collect()
}
