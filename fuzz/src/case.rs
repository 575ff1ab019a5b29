//! A program with all that is needed to try it again.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use tensmith_ir::{DType, Function, Result, Sym, Target};

/// A program, and the runs that it is tried on. As text it is a `.tsir` file that starts with
/// comments such as `# target: host`, `# build: unchecked`, `# schedules: 5`, `# weights: f16` and
/// `# run: seed=7 special=1 n=3`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    /// What the schedules are for. The code is for this machine, if it cannot run that.
    pub(crate) target: String,
    pub(crate) build: Build,
    /// The narrow float in which weights are stored.
    pub(crate) weights: Option<DType>,
    /// The seed of the schedules' choices. Without one they are the defaults.
    pub(crate) schedules: Option<u64>,
    pub(crate) runs: Vec<Run>,
    pub(crate) program: String,
}

tensmith_ir::word_enum! {
    /// How a program is compiled.
    pub enum Build {
        /// With every access checked, and by LLVM without optimisation, which takes least time.
        Quick = "quick",
        /// With every access checked.
        Checked = "checked",
        /// As users compile.
        Unchecked = "unchecked",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    /// With an input's name, it decides that input's elements.
    pub seed: u64,
    /// Whether NaN, infinities and extremes are among them.
    pub special: bool,
    pub sizes: BTreeMap<String, u64>,
}

impl Run {
    pub fn size(&self, symbol: Sym) -> Option<i64> {
        self.sizes.get(symbol.name()).map(|&size| size as i64)
    }
}

impl Case {
    /// The same program and runs, for another target.
    pub fn for_target(self, name: &str) -> Self {
        Self { target: name.to_owned(), ..self }
    }

    pub(crate) fn is_for_a_gpu(&self) -> bool {
        Target::named(&self.target).is_ok_and(|target| target.is_gpu)
    }

    pub(crate) fn function(&self) -> Result<Function> {
        tensmith_ir::parse(&self.program, &tensmith_ops::registry())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# target: {}", self.target)?;
        writeln!(f, "# build: {}", self.build.word())?;
        self.weights.iter().try_for_each(|dtype| writeln!(f, "# weights: {dtype}"))?;
        self.schedules.iter().try_for_each(|seed| writeln!(f, "# schedules: {seed}"))?;
        for Run { seed, special, sizes } in &self.runs {
            write!(f, "# run: seed={seed} special={}", u8::from(*special))?;
            sizes.iter().try_for_each(|(name, size)| write!(f, " {name}={size}"))?;
            writeln!(f)?;
        }
        f.write_str(&self.program)
    }
}

impl FromStr for Case {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut case = Self {
            target: "host".to_owned(),
            build: Build::Checked,
            weights: None,
            schedules: None,
            runs: Vec::new(),
            program: String::new(),
        };
        for line in text.lines() {
            if let Some(target) = line.strip_prefix("# target:") {
                case.target = target.trim().to_owned();
            } else if let Some(word) = line.strip_prefix("# build:") {
                let build = Build::from_word(word.trim());
                case.build = build.ok_or_else(|| format!("`{line}` names no build"))?;
            } else if let Some(name) = line.strip_prefix("# weights:") {
                let dtype = DType::ALL.iter().find(|dtype| dtype.to_string() == name.trim());
                case.weights = Some(*dtype.ok_or_else(|| format!("`{line}` names no dtype"))?);
            } else if let Some(seed) = line.strip_prefix("# schedules:") {
                let seed = seed.trim().parse().map_err(|_| format!("`{line}` gives no seed"))?;
                case.schedules = Some(seed);
            } else if let Some(settings) = line.strip_prefix("# run:") {
                let setting = |text: &str| {
                    let (name, value) = text.split_once('=')?;
                    Some((name.to_owned(), value.parse().ok()?))
                };
                let sizes: Option<BTreeMap<_, _>> =
                    settings.split_whitespace().map(setting).collect();
                let mut sizes =
                    sizes.ok_or_else(|| format!("`{line}` is not a list of NAME=NUMBER"))?;
                let [seed, special] =
                    ["seed", "special"].map(|name| sizes.remove(name).unwrap_or(0));
                case.runs.push(Run { seed, special: special != 0, sizes });
            } else {
                case.program.extend([line, "\n"]);
            }
        }
        if case.runs.is_empty() { Err("there is no `# run:` line".to_owned()) } else { Ok(case) }
    }
}
