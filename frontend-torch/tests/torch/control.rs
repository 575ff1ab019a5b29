use crate::harness::{check, imported};

#[test]
fn a_cond_becomes_an_if() {
    for name in ["cond_basic", "cond_on_shape", "cond_tuple", "cond_nested"] {
        check(name);
        insta::assert_snapshot!(name, imported(name).to_string());
    }
}

#[test]
fn loops_run_a_dynamic_number_of_trips() {
    check("loops");
}

#[test]
fn autocast_regions_get_their_casts() {
    check("autocast");
}
