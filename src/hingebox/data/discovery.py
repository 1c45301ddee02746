"""From a folder or a file to one format's label files, and the lists that split them."""

import os
import re
from dataclasses import dataclass, field

from hingebox.data.formats import syntax, yolo_config
from hingebox.data.formats.catalogue import FORMATS, LABEL_SUFFIXES, Format, format_named, recognise
from hingebox.data.formats.record import Context
from hingebox.data.formats.yolo_config import Config
from hingebox.data.problems import Problem, some_of
from hingebox.data.splits import is_split_word, split_in
from hingebox.data.tree import Tree, images_in, stem_key, suffix_of
from hingebox.errors import HingeboxError

_DEPTH_BESIDE_A_FILE = 3
_BLANK_BYTES = 6  # a byte order mark and a line end
_YOLO = FORMATS["yolo"]


@dataclass
class Found:
    tree: Tree
    format: Format
    files: list[str]
    named: bool = False  # the user gave the label file itself
    lists: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # by split: (image name, list file)
    configs: list[Config] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def file_split(self, file: str) -> str:
        """The split that a label file's own name or folder puts it in."""
        folder, _, name = file.rpartition(os.sep)
        own = "" if self.format.per_image else split_in(name.rpartition(".")[0])
        return "" if self.named else own or self.tree.folder_split(folder)


def label_stem(file: str) -> str:
    return file.rpartition(os.sep)[2].rpartition(".")[0]


def discover(path: str, images: str | None, format: str | None) -> Found:
    wanted = format_named(format) if format else None
    if not os.path.exists(path):
        raise HingeboxError(f"cannot read {path}: there is no such file or folder")
    if images and not os.path.isdir(images):
        raise HingeboxError(f"--images should be a folder, and {images} is not one")
    place, images = os.path.abspath(path), images and os.path.abspath(images)
    if os.path.isdir(place):
        return _in_folder(path, Tree(place, 64, images), wanted)
    folder, suffix = os.path.dirname(place), suffix_of(place)
    if suffix in (".yaml", ".yml", ".data", ".names"):
        config = None if suffix == ".data" else yolo_config.read_config(place)
        return _in_folder(path, Tree(folder, 64, images), _YOLO, config)
    recognised = recognise(place, suffix) or recognise(place, ".csv")  # tables go by many suffixes
    if (
        not recognised
        and suffix in (".txt", ".lst")
        and (split_in(label_stem(place)) or "ImageSets" in folder)
    ):
        found = _in_folder(path, Tree(folder.partition(os.sep + "ImageSets")[0], 64, images), wanted)
        found.named, found.lists = True, {label_stem(place): _listed(place)}
        return found
    chosen = wanted or recognised
    if chosen is None:
        raise _nothing_found(path, [place])
    found = Found(Tree(folder, _DEPTH_BESIDE_A_FILE, images), chosen, [place], named=True)
    found.configs = _configs(found.tree) if chosen is _YOLO else []
    return found


def _in_folder(path: str, tree: Tree, wanted: Format | None, config: Config | None = None) -> Found:
    candidates = _candidates(tree)
    configs = [config] if config else []
    if (
        wanted in (None, _YOLO)
        and not config
        and (wanted or _YOLO in candidates or set(candidates) <= {None})
    ):
        configs = _configs(tree)
    declared, problems = _declared_lists(tree, configs)
    if declared:  # the yaml may have led to further folders
        candidates = _candidates(tree, candidates)
    unknown = candidates.pop(None, [])
    if wanted or (configs and not candidates):
        candidates.setdefault(wanted or _YOLO, [])
    sets = [Found(tree, each, files) for each, files in candidates.items() if each]
    for found in sets:
        _claim(found, unknown)
    sets = [found for found in sets if found.files]
    chosen = _choose(path, sets, wanted, unknown)
    chosen.lists = _split_lists(tree, sorted(set(unknown).difference(chosen.files)))
    chosen.files.sort()
    if chosen.format is _YOLO:
        chosen.configs, chosen.lists = configs, chosen.lists | declared
        chosen.problems += problems
    return chosen


def _candidates(
    tree: Tree, known: dict[Format | None, list[str]] | None = None
) -> dict[Format | None, list[str]]:
    """The files of each format; under None, those that only have a label file's suffix."""
    candidates = known or {}
    seen = {file for files in candidates.values() for file in files}
    for file in tree.others:
        suffix = suffix_of(file)
        if suffix == ".json" and label_stem(file).startswith(("captions_", "image_info_")):
            continue  # COCO's download keeps these beside the boxes
        if (suffix in LABEL_SUFFIXES or suffix == ".lst") and file not in seen:
            candidates.setdefault(recognise(file, suffix), []).append(file)
    return candidates


def _claim(found: Found, unknown: list[str]) -> None:
    """Take in the empty and damaged files that belong to this set, so that none is passed over in silence."""
    folders = {os.path.dirname(file) for file in found.files}
    is_text = found.format.suffixes == (".txt",)
    for file in unknown:
        if suffix_of(file) not in found.format.suffixes or yolo_config.is_config(file):
            continue
        stem, near = label_stem(file), not folders or os.path.dirname(file) in folders
        if not found.format.per_image:
            belongs, near = not folders or is_split_word(stem), near or bool(found.file_split(file))
        else:
            paired, empty = stem_key(stem) in found.tree.images, os.path.getsize(file) < _BLANK_BYTES
            near = near or "labels" in found.tree.shown(file).split(os.sep)
            belongs = (near or empty) if paired else near and empty and not is_split_word(stem)
        if belongs:
            found.files.append(file)
        elif near and not is_text:  # text files are mostly notes and lists
            found.problems.append(Problem("files that are not labels, skipped", found.tree.shown(file)))


def _choose(path: str, sets: list[Found], wanted: Format | None, unknown: list[str]) -> Found:
    with_splits = [found for found in sets if _has_splits(found, unknown)] if len(sets) > 1 else []
    if wanted:
        chosen = next((found for found in sets if found.format is wanted), None)
        if chosen is None:
            others = f"; it holds {some_of([found.format.name for found in sets])}" if sets else ""
            raise HingeboxError(f"found no {wanted.title} labels in {path}{others}")
        if with_splits and chosen not in with_splits:
            chosen.note(
                f"The {wanted.title} labels have no splits, so they include the test images of the "
                f"{with_splits[0].format.title} labels."
            )
        return chosen
    if not sets:
        raise _nothing_found(path, unknown)
    if len(sets) == 1:
        return sets[0]
    if len(with_splits) != 1:
        choices = [f"--format {each.format.name} ({each.tree.shown(each.files[0])})" for each in sets]
        raise HingeboxError(
            f"{path} holds labels in more than one format; choose with {' or '.join(choices)}"
        )
    chosen = with_splits[0]
    others = " and ".join(found.format.title for found in sets if found is not chosen)
    chosen.note(f"Using the {chosen.format.title} labels, which have splits, not the {others} ones.")
    return chosen


def _has_splits(found: Found, unknown: list[str]) -> bool:
    splits = {found.file_split(file) for file in found.files}
    if found.format.name in ("voc", "yolo"):  # the two whose custom it is to list their splits
        splits.update(_split_lists(found.tree, unknown))
    return len(splits - {""}) > 1


def _nothing_found(path: str, unknown: list[str]) -> HingeboxError:
    """The likeliest file's own error says more than that nothing was recognised."""
    for file in unknown[:20]:
        likeliest = {".csv": "csv", ".tsv": "csv", ".json": "coco", ".xml": "voc"}.get(suffix_of(file))
        try:
            if likeliest:
                with syntax.at(file):
                    FORMATS[likeliest].read(syntax.read_bytes(file), Context())
        except HingeboxError as error:
            return HingeboxError(f"found no labels that can be read in {path}. {error}")
    advice = (
        "unpack it first"
        if suffix_of(path) in (".zip", ".gz", ".tar", ".7z")
        else (f"give a folder or file of {', '.join(each.title for each in FORMATS.values())}")
    )
    return HingeboxError(f"found no labels in {path}; {advice}")


def _configs(tree: Tree) -> list[Config]:
    """The class lists under the root, or else the nearest above it."""
    files, above = [file for file in tree.others if yolo_config.is_config(file)], tree.root
    inside = bool(files)
    for _ in range(2):
        above = os.path.dirname(above)
        if not files and os.access(above, os.R_OK):
            beside = (os.path.join(above, name) for name in sorted(os.listdir(above)) if name[0] != ".")
            files = [file for file in beside if os.path.isfile(file) and yolo_config.is_config(file)]
    usual = {os.path.dirname(file) for file in files if os.path.basename(file) == "data.yaml"}
    configs = [
        yolo_config.read_config(file)
        for file in files
        if os.path.dirname(file) not in usual or os.path.basename(file) == "data.yaml"
    ]
    for config in configs if not inside else ():
        config.places = {}  # the user has pointed at one part of the set
    return configs


def _declared_lists(
    tree: Tree, configs: list[Config]
) -> tuple[dict[str, list[tuple[str, str]]], list[Problem]]:
    """The splits that a data.yaml gives."""
    lists: dict[str, list[tuple[str, str]]] = {}
    problems = []
    for config in configs:
        for split, places in config.places.items():
            for written in places:
                place = yolo_config.locate(config, written)
                if place is None:
                    problems.append(
                        Problem("splits not found", tree.shown(config.path), f"{split}: {written}")
                    )
                    continue
                listed = (
                    _listed(place) if os.path.isfile(place) else [(each, place) for each in images_in(place)]
                )
                lists.setdefault(split, []).extend(listed)
                twin = re.sub(r"(.*[/\\])images(?=$|[/\\])", r"\1labels", place)
                for folder in filter(os.path.isdir, (place, twin)):
                    tree.add(folder)
    return lists, problems


def _split_lists(tree: Tree, unknown: list[str]) -> dict[str, list[tuple[str, str]]]:
    """Text files such as ``ImageSets/Main/val.txt`` or ``train.txt``, which list the images of a split."""
    files = [file for file in unknown if suffix_of(file) in (".txt", ".lst")]
    beside = os.path.join(os.path.dirname(tree.root), "ImageSets", "Main")
    if os.path.basename(tree.root) == "Annotations" and os.path.isdir(beside):
        files += [os.path.join(beside, name) for name in sorted(os.listdir(beside))]
    main = [file for file in files if os.path.dirname(file).endswith(os.path.join("ImageSets", "Main"))]
    files = [file for file in main or files if split_in(label_stem(file))]
    # VOC has a list for each class too, and one of its classes is `train`.
    plain = [file for file in files if is_split_word(label_stem(file))]
    lists: dict[str, list[tuple[str, str]]] = {}
    for file in files:
        split = split_in(label_stem(file))
        if file in plain or not any(main or split_in(label_stem(other)) == split for other in plain):
            listed = _listed(file, strict=file in plain)
            # Otherwise it is notes or a log.
            if file in plain or any(stem_key(name) in tree.images for name, _ in listed[:50]):
                lists.setdefault(split, []).extend(listed)
    return {split: listed for split, listed in lists.items() if listed}


def _listed(file: str, strict: bool = True) -> list[tuple[str, str]]:
    try:
        with syntax.at(file):
            lines = syntax.to_lines(syntax.read_bytes(file))
    except HingeboxError:
        if strict:
            raise
        return []
    # VOC's lists for one class follow each name with 1, 0 or -1.
    if all(line.rpartition(" ")[2] in ("", "1", "0", "-1") and (" " in line or not line) for line in lines):
        lines = [line.rpartition(" ")[0].strip() for line in lines]
    return [(line, file) for line in lines if line]
