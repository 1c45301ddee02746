import csv
import io
import multiprocessing
import shutil
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from saved_models import FOLDER, SCENE, saved

import hingebox as hb
from hingebox.cli import main
from hingebox.data import decoding
from hingebox.data.video import read_frames, video_comment

PIXELS = np.array(Image.open(SCENE))[:, :144]


def film(path, frames, codec="mpeg4", times=None, prepare=lambda stream: None, **options):
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream(codec, 10)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.bit_rate = 2_000_000
        prepare(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = times[number] if times else number, Fraction(1, 10)
            video.mux(stream.encode(frame))
        video.mux(stream.encode(None))
    return path


def detect(*arguments):
    result = CliRunner().invoke(main, ["detect", *map(str, [FOLDER / "parts.safetensors", *arguments])])
    return result, list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "h264"), ("a.avi", "h264"), ("a.avi", "mpeg4"), ("a.mkv", "h264"), ("a.ts", "h264")],
)
def test_frames_come_in_order_with_their_times(tmp_path, name, codec):
    frames = [np.full((32, 48, 3), (20 * number, 90, 200), np.uint8) for number in range(12)]
    read = list(read_frames(film(tmp_path / name, frames, codec)))
    assert [(frame.number, round(frame.time, 3)) for frame in read] == [(n, n / 10) for n in range(12)]
    np.testing.assert_allclose([frame.pixels for frame in read], frames, atol=8)


def test_frames_are_as_a_player_shows_them(tmp_path):
    def stretch(stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    assert next(read_frames(film(tmp_path / "wide.mp4", [PIXELS], prepare=stretch))).pixels.shape == (
        160,
        288,
        3,
    )
    # A phone held upright stores its frames on their side, and this matrix in the track's header.
    content = bytearray(film(tmp_path / "phone.mp4", [np.rot90(PIXELS)]).read_bytes())
    at = content.index(b"tkhd") + 44
    content[at : at + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    (tmp_path / "phone.mp4").write_bytes(content)
    assert abs(next(read_frames(tmp_path / "phone.mp4")).pixels - PIXELS.astype(int)).mean() < 8


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = film(
        tmp_path / "a.avi", [PIXELS], prepare=lambda each: each.container.metadata.update(comment="cafe")
    )
    assert b"cafe" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert len(list(read_frames(path))) == 1 and video_comment(path).startswith("caf")


def test_a_video_gives_frames_times_and_a_drawn_video(tmp_path):
    video = film(tmp_path / "é.mov", [PIXELS, PIXELS * 0, PIXELS], times=[0, 1, 5])
    for _ in range(2):  # the earlier drawing is replaced
        result, rows = detect(video, SCENE, "--draw", tmp_path / "drawn", "--threads", 2)
    assert result.exit_code == 0
    assert list(dict.fromkeys((row["frame"], row["time"]) for row in rows)) == [
        ("0", "0.0"),
        ("2", "0.5"),
        ("", ""),
    ]
    drawn = list(read_frames(next((tmp_path / "drawn").rglob("é.mov.mp4"))))
    assert [round(frame.time, 3) for frame in drawn] == [0, 0.1, 0.5]
    x0, y0, y1 = (round(float(rows[0][name])) for name in ("x0", "y0", "y1"))
    assert abs(drawn[0].pixels - PIXELS.astype(int))[y0:y1, x0].mean() > 30 and drawn[1].pixels.max() < 10
    counts = detect(video, "--count")[1]
    assert [(row["frame"], row["count"]) for row in counts[2:4]] == [("1", "0")] * 2
    assert "as CSV" in detect(video, "-o", tmp_path / "out.json")[0].stderr


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_a_video_that_is_cut_short_keeps_its_frames_and_fails(tmp_path, name):
    frames = list(np.random.default_rng(0).integers(0, 255, (60, 32, 32, 3), np.uint8))
    path = film(tmp_path / name, frames, **({"movflags": "faststart"} if name == "cut.mp4" else {}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    *good, last = saved().stream(path, threads=2)
    assert [each.frame for each in good] == list(range(len(good))) and 10 < len(good) < 40
    assert last.boxes is None and name in last.error


def test_a_playlist_is_not_followed_and_a_missing_extra_is_named(tmp_path, monkeypatch):
    film(tmp_path / "other.mp4", [PIXELS])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    result, rows = detect(tmp_path / "list.mp4")
    assert (result.exit_code, rows) == (1, []) and "not a video" in result.stderr
    monkeypatch.setitem(sys.modules, "av", None)
    assert "hingebox[video]" in detect(tmp_path / "other.mp4")[0].stderr


def test_a_folder_stands_for_its_images_or_else_its_videos(tmp_path):
    film(tmp_path / "a.mp4", [PIXELS])
    assert [each.frame for each in saved().stream(tmp_path)] == [0]
    shutil.copy(SCENE, tmp_path)
    with pytest.warns(hb.HingeboxWarning, match="a.mp4"):
        assert [each.frame for each in saved().stream(tmp_path)] == [None]
    for wrong in (tmp_path / "absent", [PIXELS], PIXELS, Image.fromarray(PIXELS)):
        with pytest.raises(hb.HingeboxError):
            saved().stream(wrong)


def test_results_come_before_later_files_are_read_and_large_ones_alone(tmp_path, monkeypatch):
    files = [shutil.copy(SCENE, tmp_path / f"{number:02}.png") for number in range(14)]
    monkeypatch.setattr(decoding, "LARGE_PIXELS", 100)
    results = saved().stream(tmp_path, threads=2)
    np.testing.assert_array_equal(next(results).boxes.xyxy, saved().detect(SCENE).xyxy)
    files[1].unlink()
    assert [each.boxes is None for each in results] == [True] + [False] * 12


def test_a_wrong_option_is_said_once():
    result, rows = detect(SCENE, FOLDER / "*.png", "--min-confidence", 0.5, "--count")
    assert (result.exit_code, rows, result.stderr.count("no confidences")) == (1, [], 1)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_workers_started_after_a_first_call_give_the_serial_results(method):
    detector = saved()
    expected = detector.detect(SCENE, threads=2)
    with multiprocessing.get_context(method).Pool(1) as pool:
        found = pool.apply_async(detector.detect, [SCENE], {"threads": 2}).get(120)
    np.testing.assert_array_equal(found.score, expected.score)
    np.testing.assert_array_equal(found.xyxy, expected.xyxy)


def test_a_cluster_gives_the_same_rows_and_figures(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b.png"):
        shutil.copy(SCENE, name)
    (tmp_path / "bad.png").write_text("text")
    data = hb.Dataset(["a.png"], [saved().detect(SCENE)])
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs=loopback,
    ) as cluster:
        result, rows = detect(".", "--scheduler", cluster.scheduler_address)
        figures = hb.evaluate(saved(), data, executor=cluster.scheduler_address)
    assert figures.as_dict() == hb.evaluate(saved(), data).as_dict() and figures.ap50 == 1
    assert (result.exit_code, rows) == (1, detect(".")[1]) and len(rows) == 8
