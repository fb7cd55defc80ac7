import os

import pytest

from app.training.jobs.checkpoints import open_checkpoint_directory, write_atomically


def run_interrupted_job(output_path, job_key, inputs):
    with pytest.raises(KeyboardInterrupt), open_checkpoint_directory(output_path, job_key, inputs) as directory:
        checkpoints = [path.name for path in directory.iterdir()]
        (directory / "step").touch()
        raise KeyboardInterrupt
    return checkpoints


def test_checkpoints_are_reused_only_for_the_same_job_and_input_files(tmp_path):
    output_path, clip = tmp_path / "[ours].voxseal", tmp_path / "clip.wav"
    clip.write_text("one")
    (unrelated := tmp_path / "[ours].voxseal.work").mkdir()
    assert run_interrupted_job(output_path, "train", [clip]) == []
    assert run_interrupted_job(output_path, "train", [clip]) == ["step"]
    assert run_interrupted_job(output_path, "calibrate", [clip]) == []
    clip.write_text("other")
    assert run_interrupted_job(output_path, "calibrate", [clip]) == []
    assert len(set(tmp_path.glob("*.work")) - {unrelated}) == 1
    assert unrelated.exists()


def test_failed_write_keeps_the_old_file_and_no_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    write_atomically(file := tmp_path / "model", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(file, b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
