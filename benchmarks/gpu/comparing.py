"""Sets our results beside JAX's."""

import numpy as np


def error_between(actual, expected):
    """The largest relative norm error of a leaf. A NaN, or another layout, counts as infinite."""
    if [(x.shape, x.dtype) for x in actual] != [(x.shape, x.dtype) for x in expected]:
        return np.inf
    errors = [
        np.linalg.norm(np.ravel(a - b)) / (np.linalg.norm(np.ravel(b)) or 1.0)
        for a, b in zip(actual, expected, strict=True)
    ]
    return float(max(errors)) if np.isfinite(errors).all() else np.inf


def tolerance_for(leaves):
    """Tight enough to tell float32 from TF32."""
    return 1e-4 if any(x.dtype == np.float32 for x in leaves) else 1e-9


def saved(file):
    with np.load(file) as arrays:
        return list(arrays.values())


def compared(ours, file, peers):
    """A workload's result, from those of its processes. `peers` maps a label to a result."""
    row = {key: ours[key] for key in ("kind", "seconds", "spread", "first_call") if key in ours}
    if ours["status"] != "passed":
        return {**row, "status": ours["status"], "note": "ours did not finish"}
    mine, variants = saved(file), {}
    for label, peer in peers.items():
        for name, each in peer.get("variants", {}).items():
            error = error_between(mine, saved(each["file"]))
            variants[name + label] = {"seconds": each["seconds"], "error": error}
    counting = {k: v for k, v in variants.items() if "TF32" not in k}
    right = [k for k, v in counting.items() if v["error"] < tolerance_for(mine)]
    row["variants"] = variants
    if not counting:
        return {**row, "status": "unchecked", "note": "no result from JAX to compare with"}
    if not right:
        error = min(each["error"] for each in counting.values())
        return {**row, "status": "failed", "note": f"differs from JAX by {error:.1e} or more"}

    def fastest(names):
        return min(names, key=lambda name: variants[name]["seconds"])

    best = fastest(right)
    seconds, error = variants[best]["seconds"], variants[best]["error"]
    notes = [f"{seconds / ours['seconds']:.3g} times the speed of JAX ({best}), error {error:.0e}"]
    if aside := variants.keys() - counting.keys():
        notes.append(f"JAX with TF32: {variants[fastest(aside)]['seconds'] * 1e3:.4g} ms")
    notes += [f"{k} differs by {v['error']:.0e}" for k, v in counting.items() if k not in right]
    row |= {"peer": best, "peer_seconds": seconds, "error": error}
    return {**row, "status": "passed", "note": "; ".join(notes)}
