//! Reads the states that follow a function's inputs.

use tensmith_runtime::program::CacheLayout;

use super::Parser;
use crate::{Cache, Error, Result, State};

impl Parser<'_> {
    pub(super) fn states(&mut self) -> Result<Vec<State>> {
        let mut states = Vec::new();
        while self.cursor.eat("state") {
            let (input, output) = self.tie()?;
            let cache = self.cursor.eat("cache").then(|| self.cache()).transpose()?;
            states.push(State { input, output, cache });
        }
        Ok(states)
    }

    fn tie(&mut self) -> Result<(String, String)> {
        let input = self.cursor.name()?;
        self.cursor.expect("=")?;
        Ok((input, self.cursor.name()?))
    }

    fn cache(&mut self) -> Result<Cache> {
        if !self.is_trusted {
            let cause = "a model's text may not lay out a cache, since nothing can check its store";
            let refusal = Error::unsupported(cause);
            let remedy = "print the function before `grow-caches`";
            return Err(self.cursor.locate(refusal.with_remedy(remedy)));
        }
        let dtype = self.cursor.choice("a dtype", |word| word.parse().ok())?;
        self.cursor.expect("along")?;
        let axis = self.cursor.choice("an axis", |word| word.parse().ok())?;
        let layout = CacheLayout { axis, positions_last: self.cursor.eat("last") };
        self.cursor.expect("shape")?;
        let (shape_input, shape_output) = self.tie()?;
        Ok(Cache { dtype, layout, shape_input, shape_output })
    }
}
