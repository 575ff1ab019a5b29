//! Decodes the binary and text forms of protobuf messages.

use bytes::Bytes;
use miette::Diagnostic;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use tensmith_frontend::{damaged, undecodable};
use tensmith_ir::{Error, Result};

use crate::proto::GraphDef;

/// The text parser recurses on braces, of which real graphs nest about ten.
const MAX_TEXT_DEPTH: usize = 64;

/// A binary GraphDef has a control character within its first node's name and op.
const SNIFFED_BYTES: usize = 4096;

/// A message in binary form.
pub(crate) fn decode<M: Message + Default>(what: &str, bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|error| undecodable(what, error))
}

/// A GraphDef in either form.
pub(crate) fn decode_graph(bytes: Bytes) -> Result<GraphDef> {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if bytes.iter().take(SNIFFED_BYTES).any(is_binary) {
        return decode("GraphDef", bytes);
    }
    let text = str::from_utf8(&bytes).map_err(|error| damaged("GraphDef", error))?;
    // A comment ends only at a line feed, and would swallow the rest of a file that has none.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if depth(&text) > MAX_TEXT_DEPTH {
        return Err(Error::limit(format!("the text nests more than {MAX_TEXT_DEPTH} deep")));
    }
    let text = text.trim_start_matches('\u{feff}');
    let message = DynamicMessage::parse_text_format(descriptor()?, text).map_err(|error| {
        let offset = error.labels().and_then(Iterator::last).map_or(text.len(), |at| at.offset());
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        Error::invalid(format!("cannot parse line {line} of the text GraphDef ({error})"))
            .with_remedy("correct it, or save the graph in binary form")
    })?;
    decode("GraphDef", message.encode_to_vec().into())
}

fn descriptor() -> Result<MessageDescriptor> {
    let file = protox_parse::parse("graph.proto", include_str!("graph.proto"));
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_proto(file.map_err(Error::internal)?).map_err(Error::internal)?;
    pool.get_message_by_name("GraphDef").ok_or_else(|| Error::internal("no GraphDef is declared"))
}

/// How deep the brackets outside strings and comments nest.
fn depth(text: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'<' => depth += 1,
            b'}' | b'>' => depth = depth.saturating_sub(1),
            b'#' => _ = bytes.find(|&byte| byte == b'\n'),
            b'"' | b'\'' => {
                while let Some(inner) = bytes.next().filter(|&inner| inner != byte) {
                    if inner == b'\\' {
                        bytes.next();
                    }
                }
            }
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
