//! The colours of series. The style sheet has the first few, and the others are spread round the circle of hues.

pub const COLOURS: usize = 24;
const IN_STYLE_SHEET: usize = 8;
/// In degrees. Its multiples keep neighbours far apart.
const GOLDEN_ANGLE: f64 = 137.5;

/// With the rules by which an entry of a key switches its series off, or picks it out.
pub fn style() -> String {
    let rules = |place: usize| {
        let hue = (place as f64 * GOLDEN_ANGLE) % 360.0;
        let colour = format!(".c{place} {{ --colour: oklch(0.64 0.15 {hue}); }}\n");
        format!(
            "{}.overlay:has(.c{place} > input:not(:checked)) g.c{place} {{ display: none; }}\n\
             .overlay:has(label.c{place}:hover) g.c{place} {{ opacity: 1; }}\n",
            if place < IN_STYLE_SHEET { "" } else { &colour }
        )
    };
    include_str!("page.css").to_owned() + &String::from_iter((0..COLOURS).map(rules))
}
