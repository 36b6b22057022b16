"""AMD GPUs, from sysfs: the amdgpu driver has each device's memory, and KFD each process's."""

import re
from pathlib import Path

from civitals.monitor.model.readings import GpuReading
from civitals.monitor.sources import Unavailable


class Amd:
    def __init__(self, classes: Path = Path("/sys/class")) -> None:
        self._kfd = classes / "kfd/kfd"
        gpu_ids = {}
        for node in self._kfd.glob("topology/nodes/*"):
            minor = re.search(r"^drm_render_minor (\d+)$", _text(node / "properties"), re.MULTILINE)
            if minor and (gpu_id := _number(node / "gpu_id")):
                gpu_ids[(classes / f"drm/renderD{minor[1]}/device").resolve()] = gpu_id
        folders = sorted({file.parent.resolve() for file in classes.glob("drm/card*/device/mem_info_vram_total")})
        self._cards = [(folder, _identify(folder), gpu_ids.get(folder)) for folder in folders]
        if not self._cards:
            raise Unavailable("no AMD GPU")

    def devices(self) -> list[GpuReading]:
        return [self._read(*card) for card in self._cards]

    def _read(self, folder: Path, card: GpuReading, gpu_id: int | None) -> GpuReading:
        if not (folder / "mem_info_vram_total").exists():
            return GpuReading(card.uuid, card.name, pci=card.pci, lost=True)
        busy = _number(folder / "gpu_busy_percent")
        return GpuReading(
            card.uuid,
            card.name,
            memory_total=_number(folder / "mem_info_vram_total"),
            memory_used=_number(folder / "mem_info_vram_used"),
            utilization=None if busy is None else busy / 100,
            processes=self._processes(gpu_id) if gpu_id and (self._kfd / "proc").is_dir() else None,
            pci=card.pci,
        )

    def _processes(self, gpu_id: int) -> dict[int, int | None]:
        """A process has a file for every device, used or not. The pids are the host's, even in a container."""
        pids = (folder for folder in (self._kfd / "proc").iterdir() if folder.name.isdigit())
        return {int(folder.name): held for folder in pids if (held := _number(folder / f"vram_{gpu_id}"))}

    def xids(self) -> list[tuple[str, int]]:
        return []


def _identify(folder: Path) -> GpuReading:
    """The folder is named after its PCI address, which stands in on a card with no id of its own."""
    unique = _text(folder / "unique_id") or folder.name
    return GpuReading(f"GPU-{unique}", _text(folder / "product_name") or "AMD GPU", pci=folder.name.partition(".")[0])


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:  # each is optional, and some fail while the device sleeps
        return ""


def _number(file: Path) -> int | None:
    text = _text(file)
    return int(text) if text.isdecimal() else None
