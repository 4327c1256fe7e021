use std::io::{Cursor, Write};

use tidemark_text::{Format, extract};
use zip::write::SimpleFileOptions;

fn read(name: &str, bytes: &[u8]) -> String {
    match extract(Format::of(name, bytes).unwrap(), bytes, 1000) {
        Ok(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        Err(error) => format!("error: {error}"),
    }
}

fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn text_reads_in_each_encoding_and_cut_anywhere() {
    let text = "Привет 🎉 мир";
    let marked = format!("\u{feff}{text}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    for bytes in
        [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        let bytes: Vec<u8> = bytes;
        assert_eq!(read("notes.unknown", &bytes), text);
        for cut in 2..bytes.len() {
            assert!(text.starts_with(&extract(Format::Plain, &bytes[..cut], 99).unwrap()), "{cut}");
            assert_eq!(
                extract(Format::Plain, &bytes, cut).unwrap(),
                text[..text.floor_char_boundary(cut)]
            );
        }
    }
    assert_eq!(read("a", b"caf\xe9 au lait"), "café au lait");
    assert_eq!(read("a.log", b"\x1b[1;32mpassed\x1b[0m one\0"), "passed one\0");
    assert_eq!(Format::of("a.txt", b"\x7fELF\0\0"), None);
}

#[test]
fn html_gives_what_a_browser_shows() {
    let html = b"<META charset=windows-1251><style>p{}</style><script>a='<p>x'</script>\
                 <p>\xec\xe8\xf0<td>wh<b>ole</b><br>caf&eacute;<!-- no -->";
    assert_eq!(read("a.HTML", html), "мир whole café");
}

#[test]
fn office_words_stay_whole_and_apart() {
    let body = "<w:p><w:t>wh</w:t><w:t>ole</w:t><w:delText>no</w:delText></w:p>\
                <w:p><w:t>R&amp;&#68;</w:t><w:tab/><w:t>end</w:t></w:p>";
    assert_eq!(read("a.docx", &zip(&[("word/document.xml", body)])), "whole R&D end");
    let slides = [
        ("ppt/presentation.xml", ""),
        ("ppt/notesSlides/notesSlide1.xml", "<a:t>note</a:t>"),
        ("ppt/slides/slide10.xml", "<a:t>ten</a:t>"),
        ("ppt/slides/slide2.xml", "<a:t>two</a:t>"),
    ];
    assert_eq!(read("a.pptx", &zip(&slides)), "two ten note");
    let cells = "<c t='s'><v>1</v></c><c><f>A1</f><v>42</v></c><c><is><t>inline</t></is></c>";
    let strings = "<si/><si><t>wh</t><t>ole</t><rPh><t>no</t></rPh></si>";
    let book = [
        ("xl/workbook.xml", ""),
        ("xl/sharedStrings.xml", strings),
        ("xl/worksheets/sheet1.xml", cells),
    ];
    assert_eq!(read("a.xlsx", &zip(&book)), "whole 42 inline");
    let content = "<text:h>w<text:span>ho</text:span>le</text:h><text:p>a<text:s/>b</text:p>";
    assert_eq!(read("a.odt", &zip(&[("content.xml", content)])), "whole a b");
}

#[test]
fn a_bad_document_names_its_fault() {
    let entities = "<!DOCTYPE d [<!ENTITY a 'aaaa'><!ENTITY b '&a;&a;'>]><t>&b;</t>";
    assert!(read("a.docx", &zip(&[("word/document.xml", entities)])).contains("XML entities"));
    assert!(read("a.docx", &zip(&[("other", "")])).contains("no word/document.xml"));
    assert!(read("a.xlsx", b"\xd0\xcf\x11\xe0\0").contains("password"));
    assert!(read("a.pdf", b"%PDF-1.4 cut").starts_with("error"));
}

#[test]
fn pdf_words_survive_kerning_hyphens_rotation_and_width_ranges() {
    let page = "BT /F 10 Tf 50 700 Td [(wh) 20 (ole) -300 (hy-)] TJ 0 -12 Td (phen) Tj \
                0 1 -1 0 300 300 Tm [(tur) 20 (ned) -300 (text)] TJ \
                /G 10 Tf 1 0 0 1 50 50 Tm <0001> Tj 5 0 Td <0002> Tj ET";
    let letters = "2 beginbfchar\n<0001> <006F>\n<0002> <006B>\nendbfchar\n";
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 600 800]>>",
        "<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F 5 0 R/G 6 0 R>>>>>>",
        &format!("<</Length {}>>\nstream\n{page}\nendstream", page.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        "<</Type/Font/Subtype/Type0/BaseFont/G/Encoding/Identity-H/DescendantFonts[7 0 R]/ToUnicode 8 0 R>>",
        "<</Type/Font/Subtype/CIDFontType2/CIDSystemInfo<<>>/FontDescriptor<<>>/DW 0/W[1 2 500]>>",
        &format!("<</Length {}>>\nstream\n{letters}\nendstream", letters.len()),
    ];
    let (mut pdf, mut table) = (String::from("%PDF-1.4\n"), String::new());
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", pdf.len());
        pdf += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    pdf += &format!(
        "xref\n1 8\n{table}trailer\n<</Size 9/Root 1 0 R>>\nstartxref\n{}\n%%EOF",
        pdf.len()
    );
    assert_eq!(read("scan", pdf.as_bytes()), "whole hyphen turned text ok");
}
