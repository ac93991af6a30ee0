"""Real Hermes and real Apptainer, which needs the guest's full root. Pytest collects it by name."""

from guest import FOLDER, image
from harness import real_tools
from harness.play import play


def test_singularity(box, observer):
    box.env["PATH"] += f":{real_tools.apptainer()}"
    image.pack(box.root / "image.tar")
    play(box, (FOLDER / "singularity.toml").read_text(), observer).assert_no_faults()
