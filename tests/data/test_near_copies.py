import numpy as np
from label_files import read, texture

from hingebox import Boxes, Dataset
from hingebox.data.near_copies import group_near_copies

BOX = Boxes([10, 20, 40, 50])


def test_flipped_turned_and_recoloured_copies():
    photo = np.array(texture(1))
    images = [photo, np.array(texture(2)), photo[:, ::-1] // 2 + 40, np.rot90(photo), texture(1, (200, 160))]
    boxes = [BOX, BOX, Boxes([60, 20, 90, 50]), Boxes([20, 60, 50, 90]), Boxes([20, 40, 80, 100])]
    noise = np.random.default_rng(0)
    images = [np.clip(noise.normal(np.array(image), 25), 0, 255).astype(np.uint8) for image in images]
    assert group_near_copies(Dataset(images, boxes)).tolist() == [0, 1, 0, 0, 0]


def test_names_of_augmented_exports():
    names = ["a_jpg.rf.0123456789ab.jpg", "b_jpg.rf.0123456789ab.jpg", "a_jpg.rf.ba9876543210.jpg"]
    names += ["c.png", "c_flip.png", "d.png", "d.png"]
    data = Dataset([texture(seed) for seed in range(7)], [BOX] * 7, names=names)
    assert group_near_copies(data).tolist() == [0, 1, 0, 2, 2, 3, 4]


def test_one_background_is_not_one_group():
    images, boxes = [], []
    for x in range(0, 80, 16):
        images.append(np.array(texture()))
        images[-1][30:45, x : x + 15] = 255
        boxes.append(Boxes([x, 30, x + 15, 45]))
    assert group_near_copies(Dataset(images, boxes)).tolist() == list(range(5))


def test_a_long_video_is_cut_into_runs():
    scene = np.array(texture(3, (400, 200)))
    frames = [scene[:, step : step + 200] for step in range(0, 200, 2)]
    groups = group_near_copies(Dataset(frames, [Boxes()] * 100))
    assert (np.diff(groups) >= 0).all()
    assert 5 <= groups.max() + 1 <= 12


def test_copies_are_found_among_thousands():
    photos = [np.array(texture(seed, (32, 32))) for seed in range(1100)]
    copies = [photo[::-1] // 2 for photo in photos]
    groups = group_near_copies(Dataset(photos + copies, [Boxes()] * 2200), threads=1)
    assert groups.tolist() == list(range(1100)) * 2


def test_unreadable_and_blank_images_stand_alone(tmp_path):
    images = [tmp_path / "gone.jpg", tmp_path / "lost.jpg", np.zeros((9, 9), np.uint8), texture()]
    assert group_near_copies(Dataset(images, [BOX] * 4)).tolist() == [0, 1, 2, 3]


def test_real_sets(shared_data):
    assert group_near_copies(read(shared_data / "bccd")).max() + 1 >= 200
    cells = read(shared_data / "yolo_cells")
    assert group_near_copies(Dataset(cells.images, cells.boxes, names=map(str, range(32)))).max() + 1 == 16
