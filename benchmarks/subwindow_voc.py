"""Structured against binary training on VOC2007, on the whole test split.

    python benchmarks/subwindow_voc.py DATA/voc2007 [--classes cat dog bus cow]

As in the paper, each image gives one box a class. A class uses the trainval images that show it and
a random sample of the others. A quarter of both is held out to choose C; the model is not refitted.
All variants share one codebook and the images' words.
"""

import argparse
import sys
import time
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import numpy as np

import hingebox as hb
from hingebox.boxes import clip, iou
from hingebox.methods.pace import Pace
from hingebox.methods.subwindow.learner import SubwindowLearner
from hingebox.methods.subwindow.options import SubwindowOptions
from hingebox.methods.subwindow.vocabulary import learn_features
from hingebox.methods.subwindow.word_cache import WordCache, words_of
from hingebox.parallel import SERIAL
from hingebox.progress import Progress

OPTIONS = SubwindowOptions(words=512, zoom=0.75, cells=8, mirror=False)
CS = (20.0, 100.0, 500.0)
MEMORY = 4 << 30


def measure(locator, name, cache, images):
    """All-point AP, 11-point AP, and the share of images with the class whose box is on an object."""
    describer, found = cache.features.describer, []
    limits = locator.space.limits(describer.zoom)
    for image in images:
        size = cache.dataset.sizes[image].tolist()
        words = words_of(cache.features, cache.source(image, False))
        best = list(islice(locator.locate(words, limits, -np.inf), 1))
        cells = np.reshape([box for box, _ in best], (-1, 4))
        xyxy = clip(cells * locator.space.steps * describer.step_size(*size), *size)
        found.append(hb.Boxes(xyxy, name, [score for _, score in best]))
    truth = cache.dataset[list(images)].select(name)
    result = hb.evaluate(found, truth)
    objects = [boxes.xyxy[~boxes.difficult] for boxes in truth.boxes]
    hits = [(iou(one.xyxy, own) >= 0.5).any() for one, own in zip(found, objects, strict=True) if len(own)]
    return result.ap50, result.ap50_11point, np.mean(hits)


def split(data, name, backgrounds):
    shown = np.array([(boxes.label == name).any() for boxes in data.boxes])
    order = np.random.default_rng(0).permutation(len(data))
    chosen = [*order[shown[order]].tolist(), *order[~shown[order]][:backgrounds].tolist()]
    return [image for place, image in enumerate(chosen) if place % 4], chosen[::4]


def candidates(cache, name, images, kernel, structured):
    """For each variant that this training gives, its locator for each C."""
    options = replace(OPTIONS, kernel=kernel, structured=structured, rerank=kernel == "linear")
    learner = SubwindowLearner(
        cache.dataset.select(name), options, 0, SERIAL, Progress(), MEMORY, Pace(), cache
    )
    learner.Cs = CS
    locators = {trial.settings[name]["C"]: trial.model.locators[name] for trial in learner.trials(images)}
    if kernel == "chi2":
        return {"χ²": locators}
    return {"linear": {C: replace(each, ranker=None) for C, each in locators.items()}, "re-ranked": locators}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classes", nargs="+", default=["cat", "dog", "bus", "cow"])
    parser.add_argument("--backgrounds", type=int, default=1000, help="trainval images without the class")
    arguments = parser.parse_args()
    train, test = (
        hb.read_dataset(arguments.folder, split).select(arguments.classes) for split in ("trainval", "test")
    )
    features = learn_features(train, OPTIONS, 0, SERIAL)
    train_words, test_words = WordCache(train, features, MEMORY), WordCache(test, features, MEMORY)
    list(test_words.filling(range(len(test)), False, SERIAL))
    print("| class | variant | training | C | all-point AP | 11-point AP | localised |")
    for name, kernel, structured in product(arguments.classes, ("linear", "chi2"), (True, False)):
        images, held_out = split(train, name, arguments.backgrounds)
        start = time.process_time()
        variants = candidates(train_words, name, images, kernel, structured)
        print(f"trained in {time.process_time() - start:.0f} s of CPU", file=sys.stderr)
        for variant, locators in variants.items():
            merits = {C: measure(each, name, train_words, held_out)[0] for C, each in locators.items()}
            C = max(merits, key=merits.get)
            figures = " | ".join(
                f"{each:.3f}" for each in measure(locators[C], name, test_words, range(len(test)))
            )
            training = "structured" if structured else "binary"
            print(f"| {name} | {variant} | {training} | {C:g} | {figures} |", flush=True)
    print(f"{time.process_time() / 60:.1f} minutes of CPU")


if __name__ == "__main__":
    main()
