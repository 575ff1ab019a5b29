//! The fused LSTMs, and the decoder of their scores.

use crate::support::{import, run, scalar, tensor};

#[test]
fn a_block_lstm_clips_its_memory_and_stops_at_the_given_step() {
    // The biases open every gate and make the candidate 1, so each step adds 1 to the memory.
    let lines = "
        steps Placeholder dtype=DT_INT64 shape=<>
        x Const value=f32<4,1,1>0
        memory Const value=f32<1,1>1.5
        w Const value=f32<2,4>0
        unused Const value=f32<1>0
        bias Const value=f32<4>50
        y BlockLSTM steps x memory memory w unused unused unused bias";
    let function = import(lines, &["y:1", "y:2"]);
    assert_eq!(run(&function, &[scalar(3_i64)]).unwrap(), [[2.5, 3., 3., 0.], [1., 1., 1., 0.]]);
    assert!(run(&function, &[scalar(5_i64)]).unwrap_err().to_string().contains("seq_len_max"));
}

#[test]
fn a_blank_keeps_equal_labels_apart() {
    let decode = |options: &str| {
        let lines = format!(
            "lengths Placeholder dtype=DT_INT32 shape=<1>
             scores Const value=f32<5,1,2>2,1,2,1,0,3,2,1,2,1
             y CTCGreedyDecoder scores lengths {options}"
        );
        run(&import(&lines, &["y:0", "y:1", "y:2", "y:3"]), &[tensor(&[1], &[4])]).unwrap()
    };
    let merged = [vec![0., 0., 0., 1.], vec![0., 0.], vec![1., 2.], vec![-9.]];
    assert_eq!(decode("merge_repeated=true"), merged);
    assert_eq!(decode("")[1], [0., 0., 0.]);
    assert_eq!(decode("blank_index=0")[1], [1.]);
}
