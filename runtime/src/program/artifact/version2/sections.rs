//! Lists of named sections, and the records in them.

use serde::{Deserialize, Serialize};

use crate::program::artifact::{Problem, malformed, unknown};

/// A kind of section that this runtime knows.
#[derive(Clone, Copy)]
pub(super) struct Tag {
    name: &'static str,
    is_required: bool,
}

impl Tag {
    /// A runtime that does not know such a section must refuse the file.
    pub(super) const fn required(name: &'static str) -> Self {
        Self { name, is_required: true }
    }

    /// A runtime that does not know such a section gives the right results without it.
    pub(super) const fn optional(name: &'static str) -> Self {
        Self { name, is_required: false }
    }

    /// A section that holds `record`.
    pub(super) fn holding<T: Serialize>(self, record: &T) -> NewSection {
        Section { name: self.name, is_required: self.is_required, contents: encode(record) }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Section<'a, Bytes> {
    name: &'a str,
    is_required: bool,
    contents: Bytes,
}

pub(super) type NewSection = Section<'static, Vec<u8>>;

pub(super) fn encode(record: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(record).expect("every list in a record has a known length")
}

/// Reads a record. Any bytes after it are fields that a later release added, and are skipped.
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Problem> {
    postcard::from_bytes(bytes).map_err(malformed)
}

/// A list of sections that was read.
pub(super) struct Sections<'a>(Vec<Section<'a, &'a [u8]>>);

impl<'a> Sections<'a> {
    /// Refuses a list with a required section that is not among the `known`.
    pub(super) fn read(bytes: &'a [u8], known: &[Tag]) -> Result<Self, Problem> {
        let sections = Self(decode(bytes)?);
        let is_known = |name| known.iter().any(|tag| tag.name == name);
        match sections.0.iter().find(|section| section.is_required && !is_known(section.name)) {
            Some(section) => Err(unknown("section", section.name)),
            None => Ok(sections),
        }
    }

    /// The contents of every section of a kind.
    pub(super) fn all(&self, tag: Tag) -> impl Iterator<Item = &'a [u8]> {
        self.0
            .iter()
            .filter(move |section| section.name == tag.name)
            .map(|section| section.contents)
    }

    fn find_contents(&self, tag: Tag) -> Result<Option<&'a [u8]>, Problem> {
        let mut all = self.all(tag);
        match (all.next(), all.next()) {
            (first, None) => Ok(first),
            _ => Err(malformed(format_args!("it has the section `{}` twice", tag.name))),
        }
    }

    /// The contents of a section that must be there.
    pub(super) fn contents(&self, tag: Tag) -> Result<&'a [u8], Problem> {
        let lacking = || malformed(format_args!("it lacks the section `{}`", tag.name));
        self.find_contents(tag)?.ok_or_else(lacking)
    }

    /// The record of a section that must be there.
    pub(super) fn get<T: Deserialize<'a>>(&self, tag: Tag) -> Result<T, Problem> {
        decode(self.contents(tag)?)
    }

    /// The record of a section that may be absent.
    pub(super) fn find<T: Deserialize<'a>>(&self, tag: Tag) -> Result<Option<T>, Problem> {
        self.find_contents(tag)?.map(decode).transpose()
    }
}
