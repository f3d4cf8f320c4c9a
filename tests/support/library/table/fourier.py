import numpy as np
import scipy.fft
from scipy import fftpack

from support.library.rows import row


def in_both(*names):
    return tuple(getattr(module, name) for name in names for module in (np.fft, scipy.fft))


def each(functions, **keywords):
    def call(a):
        total = 0
        for function in functions:
            total = 0.7 * total + function(a, **keywords)
        return total

    return row(functions, "56", call=call)


def filtered(x, y):
    spectrum = np.fft.fft(x + 1j * y, axis=0) * scipy.fft.rfft(x, 2 * x.shape[1] - 1)
    return scipy.fft.dct(np.fft.irfft(spectrum))


def frequencies(x, step):
    n = len(x)
    whole = np.fft.fftfreq(n, step) * scipy.fft.fftfreq(n + 1)[1:]
    return whole, np.fft.rfftfreq(n, step) + scipy.fft.rfftfreq(n)


ROWS = [
    row(np.fft.fft, "56", "56", call=filtered, compiled=True),
    each(in_both("fft", "ifft"), n=7, norm="ortho"),
    each(in_both("rfft", "ihfft"), axis=0),
    each(in_both("irfft", "hfft"), n=7, norm="forward"),
    each(in_both("fft2", "ifft2", "irfft2", "irfftn"), s=(-1, 6), axes=(0, 1)),
    each(in_both("fftn", "ifftn")),
    each(in_both("rfft2", "rfftn"), s=(3, 8), axes=(1, 0)),
    each(in_both("fftshift", "ifftshift")),
    row(in_both("fftfreq", "rfftfreq"), "n", "", call=frequencies, low=0.5),
    each((scipy.fft.dct, scipy.fft.idct, scipy.fft.dst, scipy.fft.idst), axis=0),
    each((scipy.fft.dctn, scipy.fft.idctn, scipy.fft.dstn, scipy.fft.idstn), type=4, norm="ortho"),
]


def _of_fftpack(names, *rest):
    chosen = tuple(getattr(fftpack, name) for name in names.split())
    return row(chosen, "34", call=lambda x: [function(x, *rest) for function in chosen])


ROWS += [
    _of_fftpack("fft ifft", 5, 0),
    _of_fftpack("fft2 ifft2 fftn ifftn", (4, 3)),
    _of_fftpack("dct idct dst idst", 3),
    _of_fftpack("dctn idctn dstn idstn", 1),
]
