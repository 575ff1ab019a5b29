//! What a model is asked to continue.

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks, in the template's words.
    pub role: String,
    /// What they say.
    pub content: String,
}

impl Message {
    /// A turn of any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }

    /// The instructions at the start of a chat.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// What the model is to answer.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// An earlier answer.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }
}

/// What a model continues. A reference to a string, to messages or to tokens converts to one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Prompt<'a> {
    /// A text, to be continued as it is.
    Text(&'a str),
    /// A chat, to be answered.
    Chat(&'a [Message]),
    /// A chat that the model's template has already spelt out.
    Rendered(&'a str),
    /// Tokens, to be continued as they are.
    Tokens(&'a [u32]),
}

macro_rules! prompt_from {
    ($($variant:ident: $({$length:ident})? $ty:ty;)*) => {$(
        impl<'a $(, const $length: usize)?> From<&'a $ty> for Prompt<'a> {
            fn from(prompt: &'a $ty) -> Self {
                Self::$variant(prompt)
            }
        }
    )*};
}

prompt_from! {
    Text: str;
    Text: String;
    Chat: [Message];
    Chat: Vec<Message>;
    Chat: {N} [Message; N];
    Tokens: [u32];
    Tokens: Vec<u32>;
    Tokens: {N} [u32; N];
}
