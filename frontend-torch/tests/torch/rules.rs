use tensmith_frontend_torch::{Options, import};

use crate::harness::{assert_mentions, check, edited, path, run, run_on, tensors};

/// The fixture's first output, had this release of PyTorch written the file.
fn output_under(release: &str, name: &str) -> Vec<f64> {
    let function = edited(name, |entry, bytes| {
        if entry.ends_with("model.json") {
            let mut program: serde_json::Value = serde_json::from_slice(bytes).unwrap();
            program["torch_version"] = release.into();
            *bytes = program.to_string().into();
        }
    });
    run(&function.unwrap(), &tensors(name, "0/in/")).unwrap()["output_0"].to_f64s()
}

#[test]
fn each_operator_has_its_own_rule_for_a_scalar() {
    check("scalars");
}

#[test]
fn a_scalar_that_pytorch_refuses_is_refused() {
    let error = import(&path("fill_overflows"), &Options::default()).unwrap_err();
    assert_mentions(error, &["aten.masked_fill", "`value`", "out of range for u8"]);
    run_on("fill_with_size", &[&[127]]).unwrap();
    assert_mentions(run_on("fill_with_size", &[&[128]]).unwrap_err(), &["out of range for i8"]);
}

#[test]
fn clamp_follows_the_release_that_wrote_the_file() {
    assert_eq!(output_under("2.15.0", "clamp_below_zero"), [1.0, 44.0, 100.0, 255.0]);
    assert_eq!(output_under("2.9.0+cpu", "clamp_below_zero"), [255.0; 4]);
}

#[test]
fn float8_follows_the_release_that_wrote_the_file() {
    assert_eq!(output_under("2.13.0", "float8"), [448.0, -448.0, 448.0, 1.0]);
    let older = output_under("2.12.1+cu130", "float8");
    assert!(older[..3].iter().all(|x| x.is_nan()) && older[3] == 1.0, "{older:?}");
}

#[test]
fn the_settings_at_export_are_read_off_the_results() {
    check("default_double");
    check("autocast_around");
}

#[test]
fn prims_are_imported() {
    check("prims");
}

#[test]
fn weight_norm_takes_a_negative_dim() {
    check("weight_norm");
}
