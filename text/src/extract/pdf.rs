//! A PDF places glyphs, and seldom says where a word ends. The gaps between them decide that here.

use pdf_extract::{Document, MediaBox, Object, OutputDev, OutputError, Transform};

use super::{ExtractError, Output};

/// Distances, as fractions of the font's size.
const WORD_GAP: f64 = 0.12;
const LINE_GAP: f64 = 0.5;
const WIDEST_LETTER_SPACING: f64 = 0.1;

pub(super) fn read(bytes: &[u8], output: &mut Output) -> Result<(), ExtractError> {
    let mut document =
        Document::load_mem(bytes).map_err(|error| ExtractError::Unreadable(error.to_string()))?;
    // Loading has already opened a document whose password is empty.
    if document.is_encrypted() {
        return Err(ExtractError::Unreadable("it has a password".into()));
    }
    list_glyph_widths(&mut document);
    let mut lines = Lines { output, glyphs: Vec::new(), pen: (0.0, 0.0) };
    match pdf_extract::output_doc(&document, &mut lines) {
        Err(error) if !output.is_full => Err(ExtractError::Unreadable(error.to_string())),
        _ => Ok(()),
    }
}

/// pdf-extract misreads a font's widths where they are given as `first last width`, as Chrome and
/// Google Docs give them, and words then fall apart. It reads `first [width ...]` correctly.
fn list_glyph_widths(document: &mut Document) {
    let widths = |object: &Object| {
        let font = object.as_dict().ok().filter(|font| font.has(b"CIDSystemInfo"))?;
        let entries = font.get_deref(b"W", document).ok()?.as_array().ok()?;
        let mut entries = entries.iter().map(|entry| Some(document.dereference(entry).ok()?.1));
        let mut listed = Vec::new();
        while let Some(first) = entries.next().flatten() {
            let list = match entries.next()?? {
                Object::Integer(last) => {
                    let last = u16::try_from(*last).ok()?;
                    let count = (u16::try_from(first.as_i64().ok()?).ok()?..=last).len();
                    Object::Array(vec![Object::Real(entries.next()??.as_float().ok()?); count])
                }
                list => list.clone(),
            };
            listed.extend([first.clone(), list]);
        }
        Some(listed)
    };
    let fonts: Vec<_> =
        document.objects.iter().filter_map(|(id, object)| Some((*id, widths(object)?))).collect();
    for (id, listed) in fonts {
        if let Ok(font) = document.get_dictionary_mut(id) {
            font.set("W", Object::Array(listed));
        }
    }
}

struct Lines<'a> {
    output: &'a mut Output,
    /// The current line, as drawn.
    glyphs: Vec<String>,
    /// Where the next glyph of the same word would be.
    pen: (f64, f64),
}

impl Lines<'_> {
    fn finish_line(&mut self) {
        restore_reading_order(&mut self.glyphs);
        let line = std::mem::take(&mut self.glyphs).concat();
        let hyphenated = self.output.text.trim_end().strip_suffix(['-', '\u{ad}', '‐']);
        match hyphenated.filter(|start| start.ends_with(char::is_lowercase)) {
            Some(start) if line.starts_with(char::is_lowercase) && !self.output.is_full => {
                self.output.text.truncate(start.len());
            }
            _ => self.output.separate(),
        }
        self.output.push(line.trim());
    }
}

/// Arabic and Hebrew are drawn from the left like all else, and so arrive backwards.
fn restore_reading_order(glyphs: &mut [String]) {
    let leftward = |glyph: &String| {
        glyph.starts_with(|c| matches!(c, '\u{590}'..='\u{65f}' | '\u{66e}'..='\u{6ef}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}'))
    };
    for run in glyphs.split_mut(|glyph| !leftward(glyph) && glyph.contains(char::is_alphanumeric)) {
        if let (Some(first), Some(last)) =
            (run.iter().position(leftward), run.iter().rposition(leftward))
        {
            run[first..=last].reverse();
        }
    }
}

impl OutputDev for Lines<'_> {
    fn output_character(
        &mut self,
        place: &Transform,
        width: f64,
        spacing: f64,
        font_size: f64,
        glyph: &str,
    ) -> Result<(), OutputError> {
        // Measured along and across the baseline, so that rotated text reads the same.
        let (x, y) = (place.m31 - self.pen.0, place.m32 - self.pen.1);
        let unit = (place.m11.powi(2) + place.m12.powi(2)) * font_size;
        let along = (x * place.m11 + y * place.m12) / unit;
        let across = (y * place.m11 - x * place.m12) / unit;
        if across.abs() > LINE_GAP {
            self.finish_line();
        } else if !(-1.0..=WORD_GAP).contains(&along) {
            self.glyphs.push(" ".into());
        }
        self.glyphs.push(glyph.into());
        let advance = width * font_size + spacing.min(WIDEST_LETTER_SPACING * font_size);
        self.pen = (place.m31 + advance * place.m11, place.m32 + advance * place.m12);
        Ok(())
    }

    /// An error is the only way to stop the parser once the output is full.
    fn end_page(&mut self) -> Result<(), OutputError> {
        self.finish_line();
        if self.output.is_full { Err(std::fmt::Error.into()) } else { Ok(()) }
    }

    fn begin_page(
        &mut self,
        _: u32,
        _: &MediaBox,
        _: Option<(f64, f64, f64, f64)>,
    ) -> Result<(), OutputError> {
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}
