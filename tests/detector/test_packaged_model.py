import numpy as np

import hingebox as hb
from hingebox.boxes import sides


def test_the_person_model_finds_standing_people_of_another_set(shared_data):
    folder = shared_data / "multiformat_voc100"
    data = hb.read_dataset(folder / "gts/pascalvoc_format", images=folder / "images").select("person")
    standing = [
        (sides(boxes.xyxy)[:, 1] > np.maximum(2.3 * sides(boxes.xyxy)[:, 0], 120)) for boxes in data.boxes
    ]
    marked = [b.replace(extras={"difficult": ~each}) for b, each in zip(data.boxes, standing, strict=True)]
    result = hb.evaluate(hb.load("person"), data.with_boxes(marked)[[each.any() for each in standing]])
    assert result.objects >= 10 and result.ap50 > 0.4
