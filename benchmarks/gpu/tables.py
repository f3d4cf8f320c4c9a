"""The results, as Markdown."""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(x.replace('|', '/') for x in line)} |" for line in lines)


def timing_row(result):
    def number(key, spec, scale=1):
        return format(result[key] * scale, spec) if key in result else ""

    speed = f"{result['peer_seconds'] / result['seconds']:.3g}" if "peer" in result else ""
    return [
        *(result["case"], result["kind"], result["status"]),
        *(number("seconds", ".4g", 1e3), number("spread", ".0%")),
        *(number("peer_seconds", ".4g", 1e3), speed, result.get("peer", "")),
        *(number("error", ".0e"), number("first_call", ".1f")),
    ]


def markdown(results):
    rows = [[x["case"], x["status"], str(x.get("wall", "")), x["note"]] for x in results]
    parts = [table(["case", "status", "wall s", "result"], rows)]
    if timings := [timing_row(x) for x in results if "kind" in x and "wall" not in x]:
        header = ["workload", "kind", "status", "ours ms", "spread", "JAX ms", "JAX / ours"]
        parts.append(table([*header, "fastest correct JAX", "error", "first call s"], timings))
        parts.append("First calls shared the machine. Each timing had the device to itself.")
    return "\n\n".join(parts)
