from matplotlib.figure import Figure


def draw_chart(table: dict[str, dict[str, float]], title: str, path: str) -> None:
    """For each line with a peer, our bar beside the fastest peer's, which has full length."""
    lines = {name: times for name, times in table.items() if len(times) > 1}
    figure = Figure(figsize=(9, 0.9 + 0.42 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for place, times in enumerate(lines.values()):
        peer = min(times.keys() - {"voxops"}, key=times.__getitem__)
        for name, shift, colour in (("voxops", -0.2, "#1f6feb"), (peer, 0.2, "#b6bcc6")):
            bars = axes.barh(place + shift, times[name] / times[peer], 0.38, color=colour)
            axes.bar_label(bars, [f"{times[name]:.3f} ms  {name}"], padding=4, fontsize=8)
    axes.set_yticks(range(len(lines)), list(lines), fontsize=9)
    axes.set(xticks=[], ylim=(len(lines) - 0.4, -0.6), title=f"{title}: shorter is faster")
    axes.margins(x=0.28)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)
