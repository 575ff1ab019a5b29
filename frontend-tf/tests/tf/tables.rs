//! Lookup tables, and the files that fill them.

use std::fs;

use tensmith_frontend_tf::{Error, Options, import as import_file};
use tensmith_ir::interpret;

use crate::saved_models::fixture;
use crate::support::{graph, import, refusal, run, strings, tensor};

#[test]
fn a_saved_model_has_tables_in_its_assets_and_its_checkpoint() {
    let function = import_file(&fixture("tables"), &Options::default()).unwrap();
    let results = run(&function, &[strings(&["blue", "grey", "red"])]).unwrap();
    assert_eq!(results, [vec![2., -1., 0.], vec![1., 2., 3., 4., 0., 0.5]]);
}

const TABLE: &str = "
    x Placeholder dtype=DT_INT32 shape=<-1>
    table HashTableV2 key_dtype=DT_INT32 value_dtype=DT_STRING
    absent Const value=str<>?
    y LookupTableFindV2 table x absent";

#[test]
fn the_initialiser_of_a_graph_runs_first_and_may_compute_many_keys() {
    let lines = format!(
        "{TABLE}
         start Const value=i32<>1
         end Const value=i32<>3001
         keys Range start end start
         values Const value=str<3000>one,more
         fill InitializeTableV2 table keys values"
    );
    let found = interpret(&import(&lines, &[]), &[tensor(&[3], &[1, 3000, 0])]).unwrap();
    assert_eq!(found, [strings(&["one", "more", "?"])]);
    assert!(refusal(TABLE, &[]).contains("nothing fills its table"));
}

/// The ids of `a`, `b` and `c`, by a vocabulary that is `text` and that the graph calls `path`.
fn ids(path: &str, text: &str, layout: &str) -> Result<Vec<f64>, Error> {
    let lines = format!(
        "x Const value=str<3>a,b,c
         table HashTableV2 key_dtype=DT_STRING value_dtype=DT_INT64
         path Const value=str<>{path}
         fill InitializeTableFromTextFileV2 table path {layout}
         size LookupTableSizeV2 table
         absent Neg size
         y LookupTableFindV2 table x absent"
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("words.txt"), text).unwrap();
    fs::write(folder.path().join("model.pbtxt"), graph(&lines)).unwrap();
    let function = import_file(&folder.path().join("model.pbtxt"), &Options::default())?;
    Ok(run(&function, &[])?.remove(0))
}

const BY_LINE: &str = "key_index=-2 value_index=-1";

#[test]
fn a_vocabulary_is_read_as_tensorflow_reads_it() {
    let by_line = |text, more| ids("words.txt", text, &format!("{BY_LINE} {more}")).unwrap();
    for text in ["b\na\n", "b\na", "b\r\na\r\n"] {
        assert_eq!(by_line(text, ""), [1., 0., -2.]);
    }
    assert_eq!(by_line("\u{feff}b\na\n", ""), [1., -2., -2.]);
    assert_eq!(by_line("a\nb\nc\n\n", "vocab_size=2 offset=5"), [5., 6., -2.]);
    let columns = ids("words.txt", "7;c\n 9;a;more\n7;c", "key_index=1 value_index=0 delimiter=;");
    assert_eq!(columns.unwrap(), [9., -2., 7.]);
}

#[test]
fn a_bad_vocabulary_is_refused_by_its_name_and_line() {
    let columns = "key_index=0 value_index=1";
    for (text, layout, cause) in [
        ("a\n\nb\n", BY_LINE, "line 2 is empty"),
        ("a\nb\na\n", BY_LINE, "entries 1 and 3 give the key \"a\""),
        ("", BY_LINE, "has 0 lines"),
        ("a\t1\nb\n", columns, "line 2 has no column 2"),
        ("a\t1.5\n", columns, "line 1 has \"1.5\""),
    ] {
        let message = ids("words.txt", text, layout).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("words.txt"), "{message}");
    }
}

#[test]
fn a_graph_reads_only_files_beside_it() {
    assert_eq!(ids("/where/it/was/made/words.txt", "c", BY_LINE).unwrap(), [-1., -1., 0.]);
    let elsewhere = tempfile::tempdir().unwrap();
    let path = elsewhere.path().join("other.txt");
    fs::write(&path, "a").unwrap();
    let message = ids(path.to_str().unwrap(), "c", BY_LINE).unwrap_err().to_string();
    assert!(message.contains("cannot read") && message.contains("other.txt"), "{message}");
}
