"""``hingebox demo``."""

from pathlib import Path

import click

from hingebox.cli import console
from hingebox.cli.eval import say_evaluation
from hingebox.cli.options import threads_option


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    default="hingebox-demo",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write.",
)
@threads_option
def demo(output: Path, threads: int | None) -> None:
    """Train on handwritten digits laid on photographs, measure on unseen scenes, and draw what is found."""
    import hingebox as hb
    from hingebox.data.scenes import digit_scenes, write_scenes
    from hingebox.report.drawing import contact_sheet
    from hingebox.report.saving import save_picture
    from hingebox.storage import check_writable

    model, picture = output / "digits.safetensors", output / "detections.png"
    check_writable(picture)
    data, unseen = digit_scenes(76), digit_scenes(30, unseen=True)
    console.note(
        f"Training on {len(data)} scenes. A first run also compiles, which takes about half a minute."
    )
    with console.terminal_progress() as progress:
        detector = hb.train(data[:60], val=data[60:], mirror=False, threads=threads, progress=progress)
    detector.save(model)
    console.note(f"On {len(unseen)} unseen scenes:")
    say_evaluation(hb.evaluate(detector, unseen, threads))
    save_picture(contact_sheet([detector.draw(image) for image in unseen.images[:6]], columns=3), picture)
    write_scenes({"train": data, "test": unseen}, output / "digits")
    console.note(f"Wrote {picture}, {model}, and the labelled scenes to {output / 'digits'}.")
