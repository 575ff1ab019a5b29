//! Turns tokens into text as they come, and holds back what may yet change or be a stop string.

use super::tokenizer::Tokenizer;
use crate::Result;

/// How far back a prompt is searched for a token that starts a character.
const LONGEST_CONTEXT: usize = 8;

/// Decodes one token at a time. A token's text depends on its neighbours: a character may span
/// several, and the first of a text may lose its space. So each is decoded after those before it.
#[derive(Default)]
pub(super) struct Decoder {
    /// Tokens whose text was given, and then those that wait.
    window: Vec<u32>,
    given: usize,
    given_text: String,
}

impl Decoder {
    /// For the tokens that continue `prompt`.
    pub fn after(prompt: &[u32], tokenizer: &Tokenizer) -> Result<Self> {
        for given in 1..=prompt.len().min(LONGEST_CONTEXT) {
            let window = &prompt[prompt.len() - given..];
            let given_text = tokenizer.decode(window)?;
            if !given_text.is_empty() && !given_text.contains(char::REPLACEMENT_CHARACTER) {
                return Ok(Self { window: window.to_vec(), given, given_text });
            }
        }
        Ok(Self::default())
    }

    /// The text that `token` completes.
    pub fn push(&mut self, token: u32, tokenizer: &Tokenizer) -> Result<String> {
        self.window.push(token);
        let text = self.waiting(tokenizer)?;
        if text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        // A lone space may decode to nothing, and would then not show that the text has begun.
        if !tokenizer.decode(&self.window[self.given..])?.is_empty() {
            self.window.drain(..self.given);
        }
        (self.given, self.given_text) = (self.window.len(), tokenizer.decode(&self.window)?);
        Ok(text)
    }

    /// The text of the tokens that wait, whole or not.
    pub fn waiting(&self, tokenizer: &Tokenizer) -> Result<String> {
        match tokenizer.decode(&self.window)?.strip_prefix(&self.given_text) {
            Some(text) => Ok(text.to_owned()),
            // One stray byte spoils a whole run of byte tokens, whose start was already given.
            None => tokenizer.decode(&self.window[self.given..]),
        }
    }
}

/// Passes text on up to the first stop string.
#[derive(Default)]
pub(super) struct StopFilter {
    /// The end of the text, with which some stop string starts.
    held: String,
}

impl StopFilter {
    /// The text that is now sure to come before any of `stops`, and whether one was found.
    pub fn push(&mut self, text: &str, stops: &[String]) -> (String, bool) {
        let held = &mut self.held;
        held.push_str(text);
        if let Some(start) = stops.iter().filter_map(|stop| held.find(stop)).min() {
            held.truncate(start);
            return (std::mem::take(held), true);
        }
        let may_stop = |&start: &usize| stops.iter().any(|stop| stop.starts_with(&held[start..]));
        let sure = held.char_indices().map(|(start, _)| start).find(may_stop).unwrap_or(held.len());
        (held.drain(..sure).collect(), false)
    }

    /// What was held back, now that no more text will come.
    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tensmith_frontend_gguf::Description;

    use super::*;

    /// Decodes as Llama 2's does: bytes for unknown characters, and no space at the start.
    fn tokenizer() -> Tokenizer {
        let pieces = ["▁", "▁a", "b", "<0xE2>", "<0x82>", "<0xAC>", "<s>"];
        let vocabulary: serde_json::Map<_, _> =
            (0..).zip(pieces).map(|(id, piece): (u32, _)| (piece.to_owned(), id.into())).collect();
        let json = json!({
            "model": {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": true},
            "added_tokens": [{"id": 6, "content": "<s>", "special": true, "single_word": false,
                              "lstrip": false, "rstrip": false, "normalized": false}],
            "decoder": {"type": "Sequence", "decoders": [
                {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
                {"type": "Strip", "content": " ", "start": 1, "stop": 0},
            ]},
        });
        let description = Description { tokenizer: Some(json.to_string()), ..Default::default() };
        Tokenizer::parse(&description).unwrap()
    }

    fn streamed(prompt: &[u32], tokens: &[u32]) -> Vec<String> {
        let tokenizer = tokenizer();
        let mut decoder = Decoder::after(prompt, &tokenizer).unwrap();
        let mut texts: Vec<_> =
            tokens.iter().map(|&token| decoder.push(token, &tokenizer).unwrap()).collect();
        texts.push(decoder.waiting(&tokenizer).unwrap());
        texts
    }

    #[test]
    fn spaces_and_characters_come_out_whole() {
        assert_eq!(streamed(&[6], &[1, 1, 2]), ["a", " a", "b", ""]);
        assert_eq!(streamed(&[2, 6], &[1, 0, 6, 1]), [" a", " ", "", " a", ""]);
        assert_eq!(streamed(&[3, 4, 5], &[3, 4, 5, 1]), ["", "", "€", " a", ""]);
    }

    #[test]
    fn a_broken_character_spoils_no_other() {
        assert_eq!(streamed(&[], &[3, 4, 5, 3, 2]), ["", "", "€", "", "\u{fffd}b", ""]);
        assert_eq!(streamed(&[], &[2, 3]), ["b", "", "\u{fffd}"]);
    }

    #[test]
    fn no_part_of_a_stop_string_is_given() {
        let (stops, mut filter) = (["éé!".to_owned(), "END".to_owned()], StopFilter::default());
        let texts = ["aé", "éé", "EN", "é", "é!END"].map(|text| filter.push(text, &stops));
        let expected = [("a", false), ("é", false), ("éé", false), ("EN", false), ("", true)];
        assert_eq!(texts, expected.map(|(text, stops)| (text.to_owned(), stops)));
    }
}
