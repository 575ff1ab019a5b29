//! What a search has learnt, and the JSON file that holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tensmith_frontend::downloads;
use tensmith_ir::Target;
use tensmith_passes::{Choice, Knob, Tuning};

use super::trials::Trial;
use crate::{Error, Result, files};

/// Changes when the file's form does, or the meaning of a site or a knob.
const VERSION: u64 = 1;

/// Enough for a hundred thousand sites.
const MAX_BYTES: u64 = 64 << 20;

/// The records of one target.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Records {
    version: u64,
    target: String,
    /// By the site, and then by the knob's word.
    sites: BTreeMap<String, BTreeMap<String, Record>>,
}

/// What every version of the file has.
#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    /// What compilations use in place of the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<i64>,
    /// What has won at this site, in a search whose whole model has not been raced yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    proposed: Option<i64>,
    tried: BTreeSet<i64>,
}

impl Records {
    pub(super) fn new(target: &Target) -> Self {
        Self { version: VERSION, target: target.name.to_owned(), sites: BTreeMap::new() }
    }

    pub fn read(path: &Path, target: &Target) -> Result<Self> {
        let refusal = |problem: String| {
            Error::file(path, format!("{problem}; run `tensmith tune` with a new file"))
        };
        let damaged = |cause| refusal(format!("is damaged, or holds no tuning records ({cause})"));
        let bytes = files::read_start(path, MAX_BYTES + 1)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(refusal(format!("is past the {} MiB of tuning records", MAX_BYTES >> 20)));
        }
        if let Some(problem) = downloads::stand_in(&bytes) {
            return Err(Error::file(path, problem));
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let Header { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version != VERSION {
            return Err(refusal(format!(
                "has records of version {version}, which need an upgrade: this compiler reads {VERSION}"
            )));
        }
        let records: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        if records.target != target.name {
            let (theirs, ours) = (&records.target, target.name);
            return Err(refusal(format!("was tuned for the target {theirs}, not {ours}")));
        }
        let mut words = records.sites.values().flat_map(BTreeMap::keys);
        if let Some(word) = words.find(|word| Knob::from_word(word).is_none()) {
            return Err(refusal(format!("sets `{word}`, which this compiler does not have")));
        }
        Ok(records)
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self).expect("records have only text for keys");
        files::replace_all([(path.to_owned(), (text + "\n").into_bytes())])
    }

    /// Sets the values that have come through a race.
    pub fn set_confirmed(&self, tuning: &mut Tuning) {
        self.set(tuning, |record| record.value);
    }

    /// The best values so far, confirmed or not.
    pub(super) fn proposed(&self) -> Tuning {
        let mut tuning = Tuning::default();
        self.set(&mut tuning, |record| record.proposed.or(record.value));
        tuning
    }

    pub(super) fn has_confirmed(&self) -> bool {
        self.sites.values().flat_map(BTreeMap::values).any(|record| record.value.is_some())
    }

    pub(super) fn has_proposals(&self) -> bool {
        self.sites.values().flat_map(BTreeMap::values).any(|record| record.proposed.is_some())
    }

    /// The best value so far of a choice, and the candidates that have not been tried.
    pub(super) fn standing(&self, choice: &Choice) -> (i64, Vec<i64>) {
        let record = self.sites.get(&choice.site).and_then(|site| site.get(choice.knob.word()));
        let best = record.and_then(|record| record.proposed.or(record.value));
        let best = best.filter(|best| choice.candidates.contains(best)).unwrap_or(choice.default);
        let is_new =
            |value: &i64| *value != best && record.is_none_or(|r| !r.tried.contains(value));
        (best, choice.candidates.iter().copied().filter(is_new).collect())
    }

    pub(super) fn note(&mut self, trial: &Trial, has_won: bool) {
        let site = self.sites.entry(trial.site.clone()).or_default();
        let record = site.entry(trial.knob.word().to_owned()).or_default();
        record.tried.extend([trial.rival, trial.value]);
        if has_won {
            record.proposed = Some(trial.value);
        }
    }

    /// Confirms every proposal, or withdraws them all. Says how many were confirmed.
    pub(super) fn settle(&mut self, are_kept: bool) -> usize {
        let mut confirmed = 0;
        for record in self.sites.values_mut().flat_map(BTreeMap::values_mut) {
            if let Some(value) = record.proposed.take().filter(|_| are_kept) {
                record.value = Some(value);
                confirmed += 1;
            }
        }
        confirmed
    }

    fn set(&self, tuning: &mut Tuning, pick: impl Fn(&Record) -> Option<i64>) {
        for (site, knobs) in &self.sites {
            for (word, record) in knobs {
                if let (Some(knob), Some(value)) = (Knob::from_word(word), pick(record)) {
                    tuning.set(site, knob, value);
                }
            }
        }
    }
}
