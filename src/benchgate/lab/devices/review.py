"""What an operator's review of a device covers, and whether it still fits."""

from benchgate.config.labfile import DeviceConfig
from benchgate.model.audit import Review
from benchgate.model.data import digest
from benchgate.model.manifest import Manifest

RELABELLED = (
    "It was enabled as hardware with this code and these settings, and its driver never reads "
    "self.mode, so it would still drive the instrument. Have the driver simulate in this mode, or "
    "set mode back to hardware."
)


def review_hash(config: DeviceConfig, manifest: Manifest, mode: str | None = None) -> str:
    """It is stored with each review, so a change to its form would disable every device."""
    return digest([manifest.code_hash, config.driver, mode or config.mode, config.settings])


def fits(review: Review, config: DeviceConfig, manifest: Manifest) -> bool:
    return review.review_hash == review_hash(config, manifest)


def relabelled(review: Review | None, config: DeviceConfig, manifest: Manifest) -> bool:
    """Whether a device is called simulated, and would do just what it did as reviewed hardware."""
    if not (review and manifest.ignores_mode and config.mode in ("mock", "official_simulation")):
        return False
    return review.review_hash == review_hash(config, manifest, "hardware")
