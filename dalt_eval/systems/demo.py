"""The bundled recordings, clean and anonymized."""

from pathlib import Path

from dalt_eval.resources import DEMO_AUDIO
from dalt_eval.systems.mcadams import anonymize_files


def demo_systems(output_folder: Path) -> dict[str, Path]:
    """The folder of each system, by name. The anonymized audio stays, to be listened to."""
    anonymized = output_folder / "demo-mcadams_audio"
    anonymize_files(DEMO_AUDIO, anonymized, overwrite=True)
    return {"demo-clean": DEMO_AUDIO, "demo-mcadams": anonymized}
