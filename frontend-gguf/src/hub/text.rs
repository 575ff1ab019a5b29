//! What a folder's files say about the model's text, whatever its architecture.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tensmith_frontend::{Files, damaged};
use tensmith_ir::{Error, Result};

use super::CONFIG_FILE;
use super::json::Folder;
use super::settings::TRAINED;
use crate::Description;
use crate::refusals::shortened;

const TOKENIZER_FILE: &str = "tokenizer.json";

/// What architectures call their context.
const CONTEXTS: [&str; 6] = [
    "max_position_embeddings",
    "n_positions",
    "max_target_positions",
    "max_seq_len",
    "seq_length",
    "n_ctx",
];

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
}

pub(crate) fn describe(path: &Path, files: &Files) -> Result<Description> {
    let folder = Folder { path, files };
    // A field of what is missing is null, so each fact can be looked for in all its places.
    let read = |name| folder.object(name).map(|file| Value::Object(file.unwrap_or_default().0));
    let (config, generation) = (read(CONFIG_FILE)?, read("generation_config.json")?);
    let (tokens, older) = (read("tokenizer_config.json")?, read("special_tokens_map.json")?);
    let genai = &read("genai_config.json")?["model"];
    let decoders = [&config["text_config"], &config];

    let context = genai["context_length"].as_u64().or(decoders.into_iter().find_map(context));
    let chat_template = match folder.text("chat_template.jinja")? {
        Some(template) => Some(template),
        None => template(&tokens).or(template(&read("chat_template.json")?)),
    };
    let mut description = Description {
        context: context.and_then(|tokens| tokens.try_into().ok()).filter(|&tokens| tokens > 0),
        chat_template,
        ..Description::default()
    };
    let mut added = Vec::new();
    description.set_tokenizer(tokenizer(folder).map(|(text, tokens)| {
        added = tokens;
        text
    }));

    let numbered = |key: &str| {
        let mut lists =
            [&generation, genai].into_iter().chain(decoders).map(|file| ids(&file[key]));
        lists.find(|list| !list.is_empty()).unwrap_or_default()
    };
    let text = |name: &str| {
        let named = [&tokens[name], &older[name]].into_iter();
        let named = named.filter_map(|token| token.as_str().or(token["content"].as_str())).next();
        let id = numbered(&format!("{name}_id")).first().copied();
        // A null says that there is none.
        let id = id.filter(|_| tokens.get(name).is_none());
        let found = added.iter().find(|token| Some(token.id) == id);
        named.or(found.map(|token| &*token.content)).map(str::to_owned)
    };
    let (bos, eos) = (text("bos_token"), text("eos_token"));
    let named = added.iter().filter(|token| Some(&token.content) == eos.as_ref());
    description.add_stop_tokens(named.map(|token| token.id).chain(numbered("eos_token_id")));
    Ok(Description { bos_token: bos, eos_token: eos, ..description })
}

fn context(config: &Value) -> Option<u64> {
    let stated = CONTEXTS.iter().find_map(|key| config[key].as_u64())?;
    // Users add YaRN to a model's settings, and leave its stated length as it was.
    let stretched = |rope: &Value| {
        let is_yarn = rope["rope_type"] == "yarn" || rope["type"] == "yarn";
        is_yarn.then_some((rope["factor"].as_f64()? * rope[TRAINED].as_f64()?) as u64)
    };
    let stretched = stretched(&config["rope_scaling"]).or(stretched(&config["rope_parameters"]));
    Some(stated.max(stretched.unwrap_or(0)))
}

/// A file's only template, or the default among its named ones.
fn template(file: &Value) -> Option<String> {
    let template = match &file["chat_template"] {
        Value::Array(named) => &named.iter().find(|entry| entry["name"] == "default")?["template"],
        only => only,
    };
    template.as_str().map(str::to_owned)
}

/// One token's number, or a list of them.
fn ids(value: &Value) -> Vec<u32> {
    let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
}

/// The tokeniser's text, and the tokens that it matches whole.
fn tokenizer(folder: Folder<'_>) -> Result<(String, Vec<AddedToken>)> {
    #[derive(Deserialize)]
    struct File {
        #[serde(default)]
        added_tokens: Vec<AddedToken>,
    }
    let text = folder.text(TOKENIZER_FILE)?.ok_or_else(|| {
        Error::invalid(format!("{} has no {TOKENIZER_FILE}", folder.path.display())).with_remedy(
            "write it with `AutoTokenizer.from_pretrained(model).save_pretrained(folder)`",
        )
    })?;
    let file: File = serde_json::from_str(&text).map_err(|cause| {
        damaged(&format!("file {TOKENIZER_FILE}"), shortened(&cause.to_string()))
    })?;
    Ok((text, file.added_tokens))
}
