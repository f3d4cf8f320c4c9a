from scipy import signal

from support.library.rows import row

ROWS = [
    row(
        (signal.convolve, signal.correlate, signal.fftconvolve),
        "56",
        "23",
        call=lambda a, b: (
            signal.convolve(a, b, "same"),
            signal.correlate(b, a, "valid"),
            signal.fftconvolve(a, b),
        ),
    ),
    row(
        signal.lfilter,
        "2",
        "3",
        "56",
        call=lambda b, a, x: (signal.lfilter(b, a + 2, x), signal.lfilter(b, 3.0, x[0])),
    ),
    row(
        signal.hilbert,
        "mn",
        call=lambda x: (signal.hilbert(x), signal.hilbert(x, axis=0), signal.hilbert(x, 8)),
    ),
]
