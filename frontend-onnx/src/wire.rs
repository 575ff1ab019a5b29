//! prost, with one change: text that is not UTF-8 is read, with its stray bytes escaped.
//!
//! Tools that write protobuf without checking leave names in their system's encoding, and
//! onnxruntime takes them. Names that differ still do once they are escaped.

pub(crate) use prost::*;

pub(crate) mod encoding {
    pub(crate) use prost::encoding::*;

    pub(crate) mod string {
        use prost::DecodeError;
        use prost::bytes::Buf;
        pub(crate) use prost::encoding::string::*;
        use prost::encoding::{DecodeContext, WireType, bytes};

        pub(crate) fn merge(
            wire_type: WireType,
            text: &mut String,
            buffer: &mut impl Buf,
            context: DecodeContext,
        ) -> Result<(), DecodeError> {
            let mut raw = Vec::new();
            bytes::merge(wire_type, &mut raw, buffer, context)?;
            *text = String::from_utf8(raw).unwrap_or_else(|error| {
                let chunks = error.as_bytes().utf8_chunks();
                chunks.map(|c| format!("{}{}", c.valid(), c.invalid().escape_ascii())).collect()
            });
            Ok(())
        }

        pub(crate) fn merge_repeated(
            wire_type: WireType,
            texts: &mut Vec<String>,
            buffer: &mut impl Buf,
            context: DecodeContext,
        ) -> Result<(), DecodeError> {
            let mut text = String::new();
            merge(wire_type, &mut text, buffer, context).map(|()| texts.push(text))
        }
    }
}
