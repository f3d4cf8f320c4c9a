import pytest

from s2sgrad.backends.cuda.devices import current_device
from s2sgrad.backends.cuda.emulator import device as emulator


@pytest.fixture
def emulated(monkeypatch):
    monkeypatch.setenv("S2SGRAD_CUDA_EMULATE", "1")
    monkeypatch.setattr(emulator, "EMULATOR", emulator.Emulator())
    return emulator.EMULATOR


@pytest.fixture(
    params=[
        "emulated",
        pytest.param("compiled", marks=pytest.mark.cubins),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def device(request, monkeypatch):
    """Kernels run as Python, as the CUDA compiler's output on the CPU, or on a GPU."""
    monkeypatch.setenv("S2SGRAD_CUDA_EMULATE", str(int(request.param != "gpu")))
    if request.param == "compiled":
        from support.cuda.compiled_on_cpu import CompiledOnCpu

        monkeypatch.setattr(emulator, "EMULATOR", CompiledOnCpu())
    return current_device()
