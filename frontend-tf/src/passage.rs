//! Takes items into and out of branches and loops, through which only the IR's values can pass.

use tensmith_ir::{Builder, Error, Result, Value};

use crate::item::Item;
use crate::list::{Contents, Dims, List, completed};

/// How one item passes.
#[derive(Clone)]
enum Form {
    /// It is always this, so nothing has to pass.
    Same(Item),
    Tensor,
    Complex,
    /// As a sequence. `like` has all but the contents, and `blank` is for unwritten elements.
    Sequence {
        like: List,
        blank: Dims,
    },
}

/// The forms of the items that a branch gives or a loop carries.
///
/// They start as narrow as the first items allow. When later items need wider ones, the whole
/// branch or loop is built again; a form can widen only twice.
#[derive(Default)]
pub(crate) struct Passage {
    forms: Option<Vec<Form>>,
    has_widened: bool,
}

impl Passage {
    /// Starts from `items`, of which those that `stay` are expected not to change.
    pub fn starting(b: &Builder, items: &[Item], stays: impl Fn(usize) -> bool) -> Result<Self> {
        let form = |(position, item): (usize, &Item)| match item {
            _ if stays(position) => Ok(Form::Same(item.clone())),
            Item::Tensor(_) => Ok(Form::Tensor),
            Item::Complex(_) => Ok(Form::Complex),
            Item::List(list) if matches!(list.contents, Contents::Sequence(_)) => {
                sequence_form(b, list, list)
            }
            _ => Ok(Form::Same(item.clone())),
        };
        let forms = items.iter().enumerate().map(form).collect::<Result<_>>()?;
        Ok(Self { forms: Some(forms), has_widened: false })
    }

    /// Runs `attempt` until no form widens, and gives the items that its values stand for.
    pub fn settle(
        mut self,
        b: &mut Builder,
        mut attempt: impl FnMut(&mut Builder, &mut Self) -> Result<Vec<Value>>,
    ) -> Result<Vec<Item>> {
        let source = b.source().to_owned();
        loop {
            self.has_widened = false;
            let values = attempt(b, &mut self);
            b.set_source(&source);
            self.forget_inner_sizes(b);
            if !self.has_widened {
                return Ok(self.unpack(&values.map_err(|error| error.at(&source))?));
            }
        }
    }

    /// The values that stand for `items`. Fails if a form has to widen, to end the attempt.
    pub fn pack(&mut self, b: &mut Builder, items: &[Item]) -> Result<Vec<Value>> {
        if self.forms.is_none() {
            *self = Self::starting(b, items, |_| false)?;
        }
        let forms = self.forms.get_or_insert_default();
        if forms.len() != items.len() {
            let (expected, found) = (forms.len(), items.len());
            return Err(Error::invalid(format!("expected {expected} results, found {found}")));
        }
        let wider = forms.iter().zip(items).map(|(form, item)| widened(b, form, item));
        for (position, wider) in wider.collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
            if let Some(wider) = wider {
                (forms[position], self.has_widened) = (wider, true);
            }
        }
        if self.has_widened {
            return Err(Error::internal("a branch or loop was not built again"));
        }
        let value = |(form, item): (&Form, &Item)| match (form, item) {
            (Form::Tensor | Form::Complex, Item::Tensor(x) | Item::Complex(x)) => Some(Ok(*x)),
            (Form::Sequence { blank, .. }, Item::List(list)) => Some(list.sequence(b, blank)),
            _ => None,
        };
        forms.iter().zip(items).filter_map(value).collect()
    }

    /// The items that `values` stand for.
    pub fn unpack(&self, values: &[Value]) -> Vec<Item> {
        let mut values = values.iter().copied();
        let item = |form: &Form| match form {
            Form::Same(item) => Some(item.clone()),
            Form::Tensor => values.next().map(Item::Tensor),
            Form::Complex => values.next().map(Item::Complex),
            Form::Sequence { like, .. } => {
                let contents = Contents::Sequence(values.next()?);
                Some(Item::List(List { contents, ..like.clone() }))
            }
        };
        self.forms.iter().flatten().filter_map(item).collect()
    }

    /// Drops the sizes whose symbols were bound inside a region that has ended.
    fn forget_inner_sizes(&mut self, b: &Builder) {
        for form in self.forms.iter_mut().flatten() {
            if let Form::Sequence { like, blank } = form {
                let declared = like.declared.iter_mut().flatten();
                for size in blank.iter_mut().chain(declared).chain([&mut like.length]) {
                    *size = size.filter(|&size| b.is_closed(size));
                }
            }
        }
    }
}

/// The form that also holds `item`, if `form` does not.
fn widened(b: &Builder, form: &Form, item: &Item) -> Result<Option<Form>> {
    Ok(match (form, item) {
        (Form::Same(same), _) if same == item => None,
        (Form::Tensor, Item::Tensor(_)) | (Form::Complex, Item::Complex(_)) => None,
        (Form::Same(Item::Tensor(_)), Item::Tensor(_)) => Some(Form::Tensor),
        (Form::Same(Item::Complex(_)), Item::Complex(_)) => Some(Form::Complex),
        (Form::Same(Item::List(first)), Item::List(list)) => Some(sequence_form(b, first, list)?),
        (Form::Sequence { like, blank }, Item::List(list)) => {
            (like.length.is_some() && like.length != list.length).then(|| Form::Sequence {
                like: List { length: None, ..like.clone() },
                blank: blank.clone(),
            })
        }
        _ => return Err(item.is_not("the same variable or kind of value on every path")),
    })
}

fn sequence_form(b: &Builder, first: &List, second: &List) -> Result<Form> {
    let written = completed(first.written_dims(b)?, second.written_dims(b)?);
    let blank = completed(written, first.declared.clone()).ok_or_else(|| {
        Error::unsupported("the rank of a list's elements is not known").with_remedy(
            "only the model's author can tell it, by the TensorArray's `element_shape`",
        )
    })?;
    let length = first.length.filter(|_| first.length == second.length);
    Ok(Form::Sequence { like: List { length, ..first.clone() }, blank })
}
