//! Chat templates, rendered as transformers' `apply_chat_template` renders them.

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, Value, context};
use tensmith_frontend_gguf::Description;

use super::{bad_argument, json};
use crate::compiler::on_large_stack;
use crate::{Error, Result};

/// A template comes from a file, so its work is bounded. A unit is an instruction, or 64 bytes.
const FUEL: u64 = 4_000_000;

/// The text of a chat. `variables` has `messages`, and whatever else the template reads.
pub(super) fn render(description: &Description, variables: Value) -> Result<String> {
    let template = description.chat_template.as_deref().ok_or_else(|| {
        Error::Options("the model has no chat template; give it a text to continue".to_owned())
    })?;
    if variables.get_attr("messages").ok().and_then(|messages| messages.len()).unwrap_or(0) == 0 {
        return Err(bad_argument("messages", "there are none; give at least one"));
    }
    let token = |token: &Option<String>| token.as_deref().map_or(Value::UNDEFINED, Value::from);
    let defaults = context! {
        add_generation_prompt => true,
        bos_token => token(&description.bos_token),
        eos_token => token(&description.eos_token),
        tools => (),
        documents => (),
    };
    // The engine recurses on nested templates and values.
    on_large_stack(|| {
        let text = environment(defaults).and_then(|environment| {
            environment.render_named_str(
                "the chat template",
                &without_tracking(template),
                variables,
            )
        });
        text.map_err(|cause| match cause.kind() {
            ErrorKind::OutOfFuel => Error::Options(
                "the model's chat template does not finish; shorten the chat, or give a text"
                    .into(),
            ),
            _ => bad_argument("messages", format!("the chat template fails on them: {cause}")),
        })
    })
}

fn environment(globals: Value) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", json::to_json);
    environment.add_function("raise_exception", |message: String| -> Result<Value, _> {
        Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_function("strftime_now", |format: &str| {
        jiff::fmt::strtime::format(format, &jiff::Zoned::now())
            .map_err(|cause| minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string()))
    });
    for name in globals.try_iter()? {
        environment.add_global(name.to_string(), globals.get_item(&name)?);
    }
    Ok(environment)
}

/// transformers has a `generation` block, which marks the replies for training and prints them as
/// they are. An empty `with` does the same.
fn without_tracking(template: &str) -> String {
    let is_padding = |c: char| c.is_whitespace() || c == '-' || c == '+';
    let rename = |part: &str| {
        let tag = part.split_once("%}").map(|(tag, _)| tag.trim_matches(is_padding));
        match tag {
            Some("generation" | "endgeneration") => part.replacen("generation", "with", 1),
            _ => part.to_owned(),
        }
    };
    // Jinja reads every kind of line ending as "\n".
    let template = template.replace("\r\n", "\n").replace('\r', "\n");
    template.split_inclusive("{%").map(rename).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(template: &str) -> Result<String> {
        let description = Description {
            chat_template: Some(template.to_owned()),
            bos_token: Some("<s>".to_owned()),
            ..Default::default()
        };
        let variables =
            r#"{"messages": [{"role": "user", "content": " <é> "}, {"z": [1, 2.5], "a": null}]}"#;
        render(&description, serde_json::from_str(variables).unwrap())
    }

    #[test]
    fn templates_have_what_transformers_gives_them() {
        let cases = [
            (
                "{{ bos_token }}{{ eos_token }}{{ tools is none }}{{ add_generation_prompt }}",
                "<s>TrueTrue",
            ),
            ("a\r\n  {% if true %}\r\n  b\n  {% endif %}\nc\n", "a\n  b\nc"),
            ("{{ messages[0].content.strip().upper() }} {{ messages[1].get('b', 3) }}", "<É> 3"),
            ("{% for m in messages %}{{ loop.index }}{% break %}{% endfor %}", "1"),
            ("a {%- generation %}b{% endgeneration -%} generation", "abgeneration"),
            ("{{ messages[0] | tojson }}", r#"{"role": "user", "content": " <é> "}"#),
            ("{{ messages[0].content | tojson(ensure_ascii=true) }}", r#"" <\u00e9> ""#),
            (
                "{{ messages[1] | tojson(separators=(',', ':'), sort_keys=true) }}",
                r#"{"a":null,"z":[1,2.5]}"#,
            ),
            ("{{ [[], {'a': true}] | tojson(indent=1) }}", "[\n [],\n {\n  \"a\": true\n }\n]"),
            ("{{ strftime_now('%d %b %Y') | length }}", "11"),
        ];
        for (template, text) in cases {
            assert_eq!(rendered(template).unwrap(), text, "{template}");
        }
    }

    #[test]
    fn a_template_can_refuse_but_cannot_hang() {
        let doubled = "{% set n = namespace(x=[]) %}{% for _ in range(60) %}\
                       {% set n.x = [n.x, n.x] %}{% endfor %}{{ n.x | tojson }}";
        let cases = [
            ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
            ("{% if %}", "syntax error"),
            ("{% for a in range(9999) %}{{ 'x' * 999999 }}{% endfor %}", "does not finish"),
            ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
            ("{{ [[1]] | tojson(indent=9999999999) }}", "does not finish"),
            (doubled, "does not finish"),
        ];
        for (template, problem) in cases {
            let error = rendered(template).unwrap_err().to_string();
            assert!(error.contains(problem), "{template}: {error}");
        }
    }
}
