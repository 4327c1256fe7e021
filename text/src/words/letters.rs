//! What one character contributes to a token: its compatibility decomposition, case-folded.
//! Working on decomposed letters is what makes every Unicode form of a text give the same tokens.

use std::sync::OnceLock;

use icu_casemap::CaseMapperBorrowed;
use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::props::{
    DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup, HangulSyllableType,
    LineBreak, Script,
};
use icu_properties::{CodePointMapData, CodePointSetData};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Separator,
    Underscore,
    Lower,
    Upper,
    Digit,
    /// A letter of a script that has no case.
    Caseless,
    /// A letter of a script that does not put spaces around its words. It is a token by itself.
    Single,
    /// Belongs to the letter before it and changes the word, as a vowel sign does.
    Mark,
    /// Belongs to the letter before it, and people leave it out when they type.
    Accent,
}

impl Class {
    pub(super) const fn of_ascii(byte: u8) -> Class {
        match byte {
            b'a'..=b'z' => Class::Lower,
            b'A'..=b'Z' => Class::Upper,
            b'0'..=b'9' => Class::Digit,
            b'_' => Class::Underscore,
            _ => Class::Separator,
        }
    }

    fn of(c: char) -> Class {
        if c.is_ascii() {
            return Class::of_ascii(c as u8);
        }
        let category = CodePointMapData::<GeneralCategory>::new().get(c);
        let script = CodePointMapData::<Script>::new().get(c);
        if GeneralCategoryGroup::Mark.contains(category) {
            let voices_kana = matches!(c, '\u{3099}' | '\u{309a}');
            let optional = matches!(script, Script::Inherited | Script::Arabic | Script::Hebrew);
            return if optional && !voices_kana { Class::Accent } else { Class::Mark };
        }
        match CodePointMapData::<HangulSyllableType>::new().get(c) {
            HangulSyllableType::LeadingJamo => return Class::Single,
            HangulSyllableType::VowelJamo | HangulSyllableType::TrailingJamo => return Class::Mark,
            _ => {}
        }
        let unspaced = matches!(script, Script::Han | Script::Hiragana | Script::Katakana)
            || matches!(c, 'ー' | '〆')
            || CodePointMapData::<LineBreak>::new().get(c) == LineBreak::ComplexContext;
        match category {
            _ if !c.is_alphanumeric() => Class::Separator,
            _ if unspaced => Class::Single,
            GeneralCategory::UppercaseLetter => Class::Upper,
            GeneralCategory::LowercaseLetter => Class::Lower,
            GeneralCategory::DecimalNumber => Class::Digit,
            _ => Class::Caseless,
        }
    }
}

/// A folded character, and the class that it had before folding.
pub(super) type Piece = (char, Class);

const BLOCK_CHARS: usize = 128;

/// The pieces of [`BLOCK_CHARS`] neighbouring characters, worked out when one of them is first met.
struct Block {
    starts: [u16; BLOCK_CHARS + 1],
    pieces: Vec<Piece>,
}

/// Nothing at all for an invisible character such as a soft hyphen.
pub(super) fn pieces(c: char) -> &'static [Piece] {
    const COUNT: usize = char::MAX as usize / BLOCK_CHARS + 1;
    static BLOCKS: [OnceLock<Box<Block>>; COUNT] = [const { OnceLock::new() }; COUNT];
    let (number, index) = (c as usize / BLOCK_CHARS, c as usize % BLOCK_CHARS);
    let block = BLOCKS[number].get_or_init(|| {
        let mut block = Block { starts: [0; BLOCK_CHARS + 1], pieces: Vec::new() };
        for index in 0..BLOCK_CHARS {
            if let Some(c) = char::from_u32((number * BLOCK_CHARS + index) as u32) {
                decompose(c, &mut block.pieces);
            }
            block.starts[index + 1] = block.pieces.len() as u16;
        }
        Box::new(block)
    });
    &block.pieces[block.starts[index].into()..block.starts[index + 1].into()]
}

fn decompose(c: char, pieces: &mut Vec<Piece>) {
    const ZERO_WIDTH_SPACE: char = '\u{200b}';
    const ARABIC_STRETCH: char = '\u{640}';
    // Decomposed, these signs would add letters to the name that they follow.
    if matches!(c, '™' | '℠' | ZERO_WIDTH_SPACE) {
        return pieces.push((' ', Class::Separator));
    }
    for c in DecomposingNormalizerBorrowed::new_nfkd().normalize_iter([c].into_iter()) {
        if c == ARABIC_STRETCH || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c) {
            continue;
        }
        let class = Class::of(c);
        if class == Class::Accent {
            pieces.push((c, class));
            continue;
        }
        for folded in CaseMapperBorrowed::new().fold_string(c.encode_utf8(&mut [0; 4])).chars() {
            match plain_latin(folded) {
                Some(plain) => pieces.extend(plain.chars().map(|c| (c, class))),
                None => pieces.push((folded, class)),
            }
        }
    }
}

/// How people type the Latin letters that Unicode does not decompose.
fn plain_latin(c: char) -> Option<&'static str> {
    Some(match c {
        'æ' => "ae",
        'œ' => "oe",
        'đ' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ł' => "l",
        'ø' => "o",
        _ => return None,
    })
}

/// The few accents that make another letter of the alphabet.
pub(super) fn with_accent(letter: char, accent: char) -> char {
    match (letter, accent) {
        ('и', '\u{306}') => 'й',
        ('у', '\u{306}') => 'ў',
        ('і', '\u{308}') => 'ї',
        _ => letter,
    }
}
