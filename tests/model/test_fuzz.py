from .fuzz_reader import fuzz


def test_the_reader_agrees_with_onnx_on_mutated_files(tmp_path):
    outcomes, _ = fuzz(tmp_path, range(1000))
    assert [outcome for outcome in outcomes if outcome.startswith("FAULT")] == []
    assert min(outcomes["same model"], outcomes["both refuse"], outcomes["refused as documented"]) > 100
