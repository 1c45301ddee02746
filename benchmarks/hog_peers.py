"""Prints the least CPU seconds that dlib's or OpenCV's HOG detector takes on an image, on one thread.

It needs only that library, so that it can run in another environment's Python.

python hog_peers.py dlib|opencv IMAGE ROUNDS
"""

import sys
import time
import timeit
from collections.abc import Callable


def dlib_faces(path: str) -> Callable[[], object]:
    """Five filters of 10x10 cells, and a pyramid step of 5/6."""
    import dlib

    detector, image = dlib.get_frontal_face_detector(), dlib.load_rgb_image(path)
    return lambda: detector(image, 0)


def opencv_people(path: str) -> Callable[[], object]:
    """One filter of 16x8 cells, at every cell of five levels an octave."""
    import cv2

    cv2.setNumThreads(1)
    detector, image = cv2.HOGDescriptor(), cv2.imread(path)
    detector.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
    return lambda: detector.detectMultiScale(image, winStride=(8, 8), scale=2 ** (1 / 5))


if __name__ == "__main__":
    peer, path, rounds = sys.argv[1:]
    work = {"dlib": dlib_faces, "opencv": opencv_people}[peer](path)
    print(min(timeit.repeat(work, timer=time.process_time, number=1, repeat=int(rounds))))
